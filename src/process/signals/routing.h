// Sorting the real signals that reach the program from outside into the runtime's own, news of children, and
// those that go to the program's queues.
//
// Routing is for the supervisor, or for the background thread while that holds it.
#pragma once

#include <csignal>

#include "os/clock.h"
#include "process/threads.h"

namespace nv::process {

void route_signal(const siginfo_t& info);
// For one that is known to be the program's. `target` is null if it is for the process.
void post_from_outside(const siginfo_t& info, Thread* target);
// These take from what is pending for the first process, and return whether there was anything.
bool route_one_signal(Duration timeout);
bool route_pending_signals();

// From a worker's handler: someone sent a signal to its pid, or to the whole group. That makes it a stray.
void report_signal_to_worker(const siginfo_t& info);
// Routes those that are due. Returns how long the supervisor may sleep before it calls this again.
Duration route_strays();

}  // namespace nv::process
