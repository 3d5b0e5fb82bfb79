// What timer_getoverrun reports. The supervisor takes a timer's signals at once, so the kernel sees no
// overrun: they add up in the program's own queues.
#pragma once

#include <optional>

namespace nv::process {

// When a thread takes the timer's signal, or sets the timer.
void note_overrun(int timer, int count);
std::optional<int> noted_overrun(int timer);

}  // namespace nv::process
