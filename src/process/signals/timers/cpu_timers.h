// ITIMER_VIRTUAL, ITIMER_PROF and RLIMIT_CPU, for which the kernel counts the CPU time of one process.
//
// A timer that repeats quickly is a profiler's, whose signals must go to the thread that used the time. So
// every thread's process runs a copy of it. For the others, the supervisor watches the sum.
#pragma once

#include <sys/time.h>

#include "os/clock.h"

namespace nv::process {

// When the runtime wakes.
void adopt_cpu_timers();
// After exchange_cpu_timer() has set one.
void spread_cpu_timers();
// In a worker: applies the latest settings. A new one has none yet.
void follow_cpu_timers(bool is_new_thread);
// Whether the kernel's SIGPROF or SIGVTALRM is one for the program.
bool is_profilers_signal(int signal);

// The rest run on the supervisor.

// After the first process's timer has been read into `old`, and set unless `wanted` is null.
void exchange_cpu_timer(int which, const itimerval* wanted, itimerval& old);
// Before an exec: gives the first process's timers, which outlast it, what the program's have left.
void hand_back_cpu_timers();
// Sends the signals that are due, and shortens `sleep` to when it must be called again.
void tend_cpu_timers(Duration& sleep);

}  // namespace nv::process
