// Whom a call is meant for.
#pragma once

#include <sys/types.h>

namespace nv::process {

// The descriptor is a pidfd, or a process's directory under /proc. Returns 0 if it is neither.
pid_t pid_behind(int descriptor);

}  // namespace nv::process
