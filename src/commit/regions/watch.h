// Watching how far durability lags and how long regions stay open, and warning when one holds up others.
//
// Locks read no clock. The flusher looks at every thread a few times a second, and a region's age counts from
// when it was first seen.
#pragma once

#include <optional>

#include "commit/state.h"

namespace nv::commit {

// For the flusher.
void start_watch();
void keep_watch();
// After a sync or a group commit that began at `start` has succeeded.
void note_caught_up(Duration start);

// A wait for durability has given up on that thread's region, or on whichever is the oldest.
void report_giving_up(std::optional<process::ThreadIndex> thread);
// Adds "thread 12 (name) holds the lock at ...".
void describe_region_of(const process::Thread& thread, os::Text& text);

}  // namespace nv::commit
