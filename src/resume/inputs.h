// The files that a job has read, so that it is not resumed on others.
//
// A file is the same if its size and its time are. If only the time differs, as after a copy, its checksum
// decides.
#pragma once

#include <sys/stat.h>

#include "os/file.h"
#include "os/hash_map.h"

namespace nv::resume {

// The table lies in shared memory, and holds no pointers. Paths are absolute.
void create_inputs();
ByteRange used_inputs();

// For a file that has been opened for reading.
void note_input(const os::Text& path, const struct stat& status);
// While the job is paused: it has the file open or mapped, so that must not be missing either.
void require_input(const os::Text& path, const struct stat& status);
// For one that the job changes itself.
void disown_input(const os::Text& path);
// After other programs of the job may have changed them.
void refresh_inputs();

// Takes the checksums that are still missing, as far as that reads no more bytes than allowed. Returns how
// many.
size_t sum_inputs(size_t allowance);

// Refuses to go on if a file that the table at that offset lists has changed. It looks at those for which
// `listed` has the sum of the portable path, or else at those for which it has not.
void check_inputs(const os::File& memory, Address table, const os::HashMap<bool>& listed, bool is_listed);

}  // namespace nv::resume
