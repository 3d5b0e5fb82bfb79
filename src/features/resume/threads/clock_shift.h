// In a job that was resumed, the monotonic clocks go on from where it was paused, whatever the machine's
// say.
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

}  // namespace nv::resume
