// Signals that another process, or the kernel, aims at the main thread alone.
//
// That thread blocks the real signals, so that the supervisor gets those for the whole process. The kernel
// tells nobody of a blocked signal, so the supervisor looks for them in /proc.
#pragma once

#include "os/clock.h"

namespace nv::process {

// On the main thread, before the supervisor starts.
void watch_main_thread();
// On the supervisor. Shortens `sleep` to when it must be called again.
void look_at_main_thread(Duration& sleep);
// In the handler of a poke.
void take_aimed_signals();

}  // namespace nv::process
