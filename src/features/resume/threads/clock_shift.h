// A job's time stands still between a pause and the next run: its monotonic clocks go on from where they
// were, whatever the machine's say, and its timers keep the time that they had left.
#pragma once

#include "os/clock.h"

namespace nv::resume {

// The program's time less the machine's. It is 0 for clocks of other kinds.
Duration shift_of(clockid_t clock);
// The machine's time for one of the program's. A time of 0, which disarms a timer, stays so.
timespec to_real_time(clockid_t clock, timespec time);

void save_clocks();
// Comes before all else that reads the time in the new process.
void shift_clocks();

// Both run in the first process, while the job is paused and the supervisor does nothing.
void save_timers();
void restore_timers();

}  // namespace nv::resume
