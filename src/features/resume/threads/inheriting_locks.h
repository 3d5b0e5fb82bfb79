// Priority-inheriting futexes on top of plain ones. The kernel's own look the owner up by the id in the word,
// which names no process once a job has been resumed. No priority is passed on.
#pragma once

#include "process/gate/call.h"

namespace nv::resume {

long emulate_inheriting_lock(process::Call& call);

}  // namespace nv::resume
