// Telling the user, and `nvthreads inspect`, how the job stands.
#pragma once

#include "os/clock.h"
#include "os/text.h"

namespace nv::resume {

// Once in each process. A job that is new forgets what the file has.
void open_status(bool is_new);
// When a snapshot has been taken.
void clear_obstacle();
void publish_obstacle(std::string_view what);
void publish_commit(Duration time);
// Returns whether the run that failed before this one failed in the same way.
bool publish_failure(int status);

// These say once what stands in the way of a commit. After the last two, there is none any more, and the last
// says so even then.
void report_obstacle(const os::Text& what);
void block(const os::Text& what);
void block_aloud(const os::Text& what);
// For an obstacle that the program may not outlive. The committer reports it if it does.
void block_quietly(const os::Text& what);
void report_quiet_block();

void announce_resuming(const os::Text& command, Duration committed_at);

}  // namespace nv::resume
