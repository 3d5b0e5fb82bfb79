// The two real signals that the runtime sends to its own threads: the poke, and the supervisor's.
//
// The kernel refuses to aim a real-time signal at a thread while the user's queue is full (ulimit -i). It
// never refuses kill(), so they are then sent to the thread's process. Between threads that have different
// users it allows only SIGCONT, which then stands in for both.
#pragma once

#include <csignal>

#include "process/threads.h"

namespace nv::process {

// Returns false if the thread is gone, or has another user and another session.
bool send_own_signal(pid_t process, pid_t thread, int signal);
bool is_own_signal(const siginfo_t& info, int signal);
// In a thread's handler.
bool is_poke(const siginfo_t& info);
// On the supervisor, after a SIGCONT that was aimed at it.
void relay_poke();
// What the supervisor may take of the signals for the first process.
SignalSet signals_for_supervisor();

}  // namespace nv::process
