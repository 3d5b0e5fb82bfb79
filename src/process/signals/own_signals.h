// The two real signals that the runtime sends to its own threads: the poke, and the supervisor's.
//
// The kernel refuses to aim a real-time signal at a thread while the user's queue is full (ulimit -i). It
// never refuses kill(), so they are then sent to the thread's process.
#pragma once

#include <csignal>

#include "process/threads.h"

namespace nv::process {

// Returns false if the thread is gone, or has another user for the moment.
bool send_own_signal(pid_t process, pid_t thread, int signal);
bool is_own_signal(const siginfo_t& info, int signal);
// What the supervisor may take of the signals for the first process.
SignalSet signals_for_supervisor();

}  // namespace nv::process
