// The end of a job.
#pragma once

namespace nv::resume {

// On the supervisor. A job that has succeeded leaves nothing behind. Any other keeps its store, and the
// process may end here with another status.
void finish_job(int status);
void report_death(int signal);

// If a run was killed while it removed the store, completes that. Ends the program if it is that run's job.
void end_if_finished();

}  // namespace nv::resume
