// The files that a job has used, so that it is not resumed on others.
//
// One that it only reads is the same if its size and its time are. If only the time differs, as after a copy,
// its checksum decides. One that it has changed itself must have the size that it had at the commit.
#pragma once

#include <sys/stat.h>

#include "os/file.h"
#include "resume/rollback.h"

namespace nv::resume {

// The table lies in shared memory, and holds no pointers. Paths are absolute.
void create_inputs();
ByteRange used_inputs();

// For a file that has been opened for reading.
void note_input(const os::Text& path, const struct stat& status);
// For one that the job changes itself.
void disown_input(const os::Text& path);

// Both are for a job that is paused. The first looks at the job's own files again, and with `all` at the
// others too.
void refresh_inputs(bool all);
// The job has the file open or mapped, so it must not be missing. If it `may_grow`, the undo log need not say
// so.
void require_input(const os::Text& path, const struct stat& status, bool may_grow = false);

// Takes the checksums that are still missing, as far as that reads no more bytes than allowed. Returns how
// many.
size_t sum_inputs(size_t allowance);

// Refuses to go on if a file that the table at that offset lists has changed. Before the rollback, it checks
// all that the job's later changes cannot explain, and after it the rest.
void check_inputs(const os::File& memory, Address table, const LaterChanges& changes, bool is_rolled_back);

}  // namespace nv::resume
