// Calls that have the kernel move data or waiters from one pipe, socket or futex to another.
#pragma once

#include "os/state.h"
#include "process/gate/call.h"

namespace nv::process {

// Null, or what a layer above does before such a call. It runs as an Observer does.
NV_EXTERN void (*before_joining_channels)(const Call& call);

}  // namespace nv::process
