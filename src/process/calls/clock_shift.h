// In a program that was resumed, the monotonic clocks go on from where it was paused, whatever the machine's
// say.
#pragma once

#include "process/gate/call.h"

namespace nv::process {

// The program's time less the machine's. It is 0 for clocks of other kinds.
Duration shift_of(clockid_t clock);
// The machine's time for one of the program's. A time of 0, which disarms a timer, stays so.
timespec to_real_time(clockid_t clock, timespec time);
// If the call sleeps until a time of such a clock, the copy has the machine's, in `deadline`.
Call with_real_deadline(Call call, timespec& deadline);

void save_clocks();
void shift_clocks();
// For a forked child, whose deadlines no gate would translate.
void reset_clocks();

}  // namespace nv::process
