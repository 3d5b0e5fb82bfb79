// Starting and ending one thread's process.
#pragma once

#include <atomic>

#include "os/state.h"
#include "process/gate/call.h"

namespace nv::process {

// clone with CLONE_THREAD.
long spawn_thread(Call& call);

NV_EXTERN std::atomic<uint32_t> live_threads;

// The C library's count of the threads that have yet to finish, which it keeps for debuggers. May be null.
NV_EXTERN const std::atomic<unsigned>* c_library_threads;

// When the runtime wakes: learns what the C library has told the kernel about the main thread.
void adopt_main_thread();
// Before the program exits: lets the threads that the C library already counts as finished make their last
// calls.
void await_finished_threads();
// Makes a worker die with the first process. Changing credentials undoes it.
void tie_to_first_process();
// While the runtime sleeps: makes the kernel forget the thread's memory, which is about to be replaced.
void detach_from_memory();
// The reverse, for a thread that is brought back from a snapshot.
void attach_resumed_thread();

}  // namespace nv::process
