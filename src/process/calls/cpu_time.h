// CPU time, which the kernel counts for each process and the program expects for all of its threads together.
#pragma once

#include <sys/resource.h>

#include "os/clock.h"

namespace nv::process {

// Whether the clock counts the time of the whole program.
bool is_process_clock(clockid_t clock);
// The clock that the supervisor must name to time what the calling thread means by `clock`.
clockid_t clock_for_timer(clockid_t clock);
// The same kind of CPU clock, for that thread's process.
clockid_t clock_for_timer(clockid_t clock, pid_t pid);
// The process or thread that a CPU clock names, or 0; and the same clock of another.
pid_t pid_of_clock(clockid_t clock);
clockid_t clock_with_pid(clockid_t clock, pid_t pid);

// On the supervisor. The kernel adds the same to the time of the first process's children.
void account_for_reaped_thread(const rusage& usage);
void reset_cpu_time();

// What the program, and the calling thread, had used when they were paused counts after they are resumed.
void save_cpu_time();
void carry_cpu_time();
Duration own_cpu_time();
void carry_own_cpu_time(Duration used);

}  // namespace nv::process
