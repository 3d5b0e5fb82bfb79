// Removing a finished job's store.
//
// Once the job's files are durable, a link named "finished" goes in, and it goes out last. A run that finds
// it completes the removal, and ends as the job did, instead of doing the job a second time.
#pragma once

namespace nv::resume {

void remove_finished_job(int status);
// Does not return if the store has that link for this command.
void end_if_finished();

}  // namespace nv::resume
