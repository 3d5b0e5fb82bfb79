// Group commits of shared pages: one snapshot, taken while no thread is in a region, logged as one region.
#pragma once

#include "config/counters.h"

namespace nv::commit {

// For the flusher. Makes one attempt, and returns whether it has nothing left to commit.
enum class Occasion : uint8_t { kRequest, kTimer };
bool try_group_commit(config::Counters& counters, Occasion occasion = Occasion::kRequest);

}  // namespace nv::commit
