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

constexpr size_t kNameSize = 16;
// These name another thread, and return false if it is gone. For the second, `name` has kNameSize bytes.
bool name_thread(pid_t id, const char* name);
bool name_from_gate(pid_t id, const char* name);

// In the creator, before the thread starts.
void hand_down_remote_calls(const Thread& child);
// In the handler of a poke.
void make_remote_call();

}  // namespace nv::process
