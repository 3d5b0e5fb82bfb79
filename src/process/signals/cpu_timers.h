// ITIMER_VIRTUAL and ITIMER_PROF. They count the CPU time of one process, so every thread's process runs its
// own copy, and its signals go to the thread that used the time, as they would have.
#pragma once

#include <sys/time.h>

namespace nv::process {

// When the runtime wakes.
void adopt_cpu_timers();
// After the first process's timer has been set.
void share_cpu_timer(int which, const itimerval& setting);
// In a worker: applies the latest settings. A new one has none yet.
void follow_cpu_timers(bool is_new_thread);
// Returns false if the signal is from a one-shot timer that has already fired in another thread.
bool claim_cpu_timer_signal(int signal);

}  // namespace nv::process
