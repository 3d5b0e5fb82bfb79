// Making a system call in other threads' processes, for what the kernel lets a thread change only within its
// own.
//
// The thread is interrupted, and makes the call in the handler of the poke. The call may be made twice.
#pragma once

#include "process/gate/call.h"
#include "process/threads.h"

namespace nv::process {

// The call must not point at anything. Threads that start later inherit what it has done.
void repeat_in_other_threads(const Call& call);
// Names another thread. `name` has kNameSize bytes. Returns false if the thread is gone.
bool name_from_gate(pid_t id, const char* name);

// In the creator, before the thread starts.
void hand_down_errands(const Thread& child);
// In the handler of a poke.
void run_errand();
// In a forked child.
void reset_errands();

}  // namespace nv::process
