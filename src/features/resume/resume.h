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
#pragma once

#include "config/settings.h"

namespace nv::resume {

// These two are for the library's start, before the runtime wakes. `settings` must outlive the program.
// In a program that a job has become by exec, the first replaces the settings with the job's.
void reclaim(config::Settings& settings);

// Returns only if the store has no commit. Otherwise the process becomes the one that was committed.
void start(config::Settings& settings);

// A job goes on in the program that it becomes by exec, as one that a script or env starts does. Returns
// whether this is such a program. If so, it has the job, its marks and its settings.
bool inherit_job(config::Settings& inherited);
// Once the table exists.
void inherit_inputs();

// On the supervisor. A job that has succeeded leaves nothing behind. Any other keeps its store, and the
// process may end here with another status.
void finish_job(int status);
void report_death(int signal);

// If a run was killed while it removed the store, completes that. Ends the program if it is that run's job.
void end_if_finished();

}  // namespace nv::resume
