// Timers and queue notifications. They belong to the first process, so the supervisor makes the calls.
#pragma once

#include <csignal>

#include "process/threads.h"

namespace nv::process {

// On the supervisor: the id of the thread that a timer's signal is meant for, or 0 if it is for the process.
pid_t timer_target(const siginfo_t& info);
// On the supervisor: sends the signals of those on the program's CPU time, and shortens `sleep` to when it
// must be called again.
void tend_timers(Duration& sleep);
void forget_timers();

// In the first process, while the program is paused and before it goes on. They keep the time that they had
// left.
void save_timers();
void revive_timers();

}  // namespace nv::process
