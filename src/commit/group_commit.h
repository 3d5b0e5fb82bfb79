// Group commits of shared pages: one snapshot, taken while no thread is in a region, logged as one region.
#pragma once

#include "config/counters.h"
#include "os/clock.h"

namespace nv::commit {

// For a thread of the program, with no scope: returns 0 once a commit that began after the call is durable,
// -EBUSY if regions kept one from being taken, or the log's error.
long commit_and_wait();

// For the keeper. Makes one attempt, and returns whether it has nothing left to commit.
bool try_group_commit(config::Counters& counters);
bool group_commit_wanted();

void reset_group_commits();

}  // namespace nv::commit
