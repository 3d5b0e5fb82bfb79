// Group commits of shared pages: one snapshot, taken while no thread is in a region, logged as one region.
#pragma once

#include "config/counters.h"
#include "os/clock.h"

namespace nv::commit {

// For a thread of the program, with no scope: returns 0 once a commit that began after the call is durable,
// -EBUSY if regions kept one from being taken, or the log's error.
long commit_and_wait();
// The same in silence, for a given time.
long try_to_commit(Duration patience);
// Has the flusher try soon, and does not wait.
void ask_for_commit();
// For the thread that has stopped the world: returns once the flusher has committed, or found that it cannot.
void commit_stopped_world();

// For the flusher. Makes one attempt, and returns whether it has nothing left to commit.
enum class Occasion : uint8_t { kRequest, kTimer };
bool try_group_commit(config::Counters& counters, Occasion occasion = Occasion::kRequest);
bool group_commit_wanted();

}  // namespace nv::commit
