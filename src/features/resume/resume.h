// The resume layer: commits a whole process to a store, and continues it in another.
//
// A commit is the memfd of a paused program, which has the runtime's own globals too, and a description of
// what the kernel keeps for it. What the program then does to files goes into an undo log first.
//
// Invariants:
//   - What the program wrote to files before a commit is durable before that commit is.
//   - Whatever takes a change to a file back to the last durable commit is durable before that change is
//   made.
//   - No commit is taken while the program has state that could not be brought back.
//
// These two are for the library's start, before the runtime wakes. `settings` must outlive the program.
#pragma once

#include "config/settings.h"

namespace nv::resume {

// In a program that a job has become by exec, replaces the settings with the job's.
void reclaim(config::Settings& settings);

// Returns only if the store has no commit. Otherwise the process becomes the one that was committed.
void start(config::Settings& settings);

}  // namespace nv::resume
