// CPU time, which the kernel counts for each process and the program expects for all of its threads together.
#pragma once

#include <sys/resource.h>

#include <ctime>

namespace nv::process {

// Whether the clock counts the time of the whole program.
bool is_process_clock(clockid_t clock);
// The clock that the supervisor must name to time what the calling thread means by `clock`.
clockid_t clock_for_timer(clockid_t clock);

// On the supervisor. The kernel adds the same to the time of the first process's children.
void account_for_reaped_thread(const rusage& usage);
void reset_cpu_time();

}  // namespace nv::process
