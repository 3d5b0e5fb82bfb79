// Stopping and continuing the program as a whole, whichever of its processes the signal was sent to.
//
// The supervisor hears of a worker that stops. But SIGSTOP to the first process stops the supervisor too, and
// only a parent is told of that. So while there are workers, a sentry looks ten times a second. It is a
// process that shares the first one's memory, and has none of the program's descriptors.
#pragma once

#include <csignal>

#include "os/clock.h"

namespace nv::process {

// Stops every thread, and returns once the program has been continued.
void stop_program(int signal);
// In a worker's handler of a SIGCONT from outside. Returns false if it is taken for a copy of the group's.
bool pass_on_continue();
// Before the supervisor starts, and so before the program can lower its limit on memory.
void prepare_sentry();
// Once a worker has been started.
void ask_for_sentry();
bool is_sentry(pid_t pid);

// The rest run on the supervisor.

// After a SIGCHLD, which may stand for several.
void suspect_stopped_worker();
void continue_workers();
// Shortens `sleep` to when it must be called again.
void tend_stops(Duration& sleep);
// If one is needed, another starts with the supervisor's credentials and group.
void end_sentry();
// For one that has ended by itself, since it cannot work here. Returns whether there was one.
bool bury_sentry();

}  // namespace nv::process
