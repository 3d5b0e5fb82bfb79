// The longest stretch of the program's run that no commit interrupted, which tells what a kill could cost.
#pragma once

#include "os/clock.h"

namespace nv::commit {

// Whatever the program has done so far is safe.
void start_gap();
// What it has done since is still not safe.
void extend_gap();
// A commit has just ended, and holds the work up to that time of the monotonic clock.
void end_gap(Duration snapshot_time);

// Counts the gap that is still open too.
Duration longest_gap();

}  // namespace nv::commit
