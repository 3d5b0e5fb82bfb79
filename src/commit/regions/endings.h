// What becomes of regions and the store when a thread ends, and when the program exits or is replaced. These
// serve the functions of process::Observer.
#pragma once

#include <optional>

#include "commit/state.h"

namespace nv::commit {

void end_thread();

// Returns 0, or the error with which the exec is refused.
long leave_by_exec(std::optional<process::WorldStop>& stop);
void stay_after_exec();

void leave_by_exit(std::optional<process::WorldStop>& stop);
// On the supervisor. Closes the store, and returns the status to exit with.
int finish_exit(int status);
// The status of a program that has lost finished work.
int failing_status(int status);

}  // namespace nv::commit
