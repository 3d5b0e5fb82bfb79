// Watching how far durability lags and how long regions stay open, and warning when one holds up others.
//
// Locks read no clock. The keeper looks at every thread a few times a second, and a region's age counts from
// when it was first seen.
#pragma once

#include <optional>

#include "commit/state.h"

namespace nv::commit {

// For the keeper.
void start_watch();
void keep_watch();
// Around a sync or a group commit. `covered` is the time before which all commits are now durable.
void begin_catching_up();
void end_catching_up(std::optional<Duration> covered);

// A wait for durability has given up on that thread's region, or on whichever is the oldest.
void report_giving_up(std::optional<process::ThreadIndex> thread);

}  // namespace nv::commit
