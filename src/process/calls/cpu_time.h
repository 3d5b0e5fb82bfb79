// CPU time, which the kernel counts for each process and the program expects for all of its threads together.
#pragma once

#include <sys/resource.h>

#include "os/clock.h"

namespace nv::process {

// What a CPU clock counts, as in the low bits of its id. The first two move by ticks.
enum CpuKind : clockid_t { kUserAndSystem = 0, kUserOnly = 1, kPrecise = 2 };

// Whether the clock counts the time of the whole program.
bool is_process_clock(clockid_t clock);
CpuKind kind_of_clock(clockid_t clock);
// The clock that the supervisor must name to time what the calling thread means by `clock`.
clockid_t clock_for_timer(clockid_t clock);
// The same kind of CPU clock, for that thread's process.
clockid_t clock_for_timer(clockid_t clock, pid_t pid);
// The process or thread that a CPU clock names, or 0; and the same clock of another.
pid_t pid_of_clock(clockid_t clock);
clockid_t clock_with_pid(clockid_t clock, pid_t pid);
// How far the kernel's clock of a thread is ahead of what the program sees. It is 0 for other clocks.
Duration earlier_cpu_time(clockid_t clock);

// How long one may sleep, and not miss the moment at which the program has used that much more.
Duration real_time_for(Duration cpu_time);

// These three run on the supervisor. The program's time never goes back.
Duration program_cpu_time(CpuKind kind);
// Without what has been carried.
Duration cpu_time_of_this_run();
void add_reaped_cpu_time(const rusage& usage);

// Has the program's clocks, or the calling thread's, count what was used in the process that a snapshot came
// from.
void carry_cpu_time(Duration user, Duration system);
void carry_own_cpu_time(Duration used);
Duration own_carried_cpu_time();

}  // namespace nv::process
