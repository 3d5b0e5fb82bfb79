// Writing the undo log as the program changes files. Paths are absolute, and without symbolic links.
#pragma once

#include <sys/stat.h>

#include "os/range.h"
#include "os/text.h"

namespace nv::resume {

// Each returns once the change can be taken back.
void before_creating(const os::Text& path);
void before_removing(const os::Text& path);
void before_renaming(const os::Text& from, const os::Text& to);
// Except for this one, which only lets a later run know.
void before_spawning();
// For a regular file. The range may be empty, or reach past its end.
void before_writing(const os::Text& path, const struct stat& status, ByteRange range);
// Nothing that is done to it in this epoch needs a record.
void note_created(const struct stat& status);

// Whether before_writing() has seen all of the bytes that the file had at the snapshot, from this offset on.
bool may_write_freely(dev_t device, ino_t inode, size_t offset);

// While the job is paused, in a new epoch: the file is open for writing. The manifest has its size too, so
// this record need not be durable. If the job may also read it, a later run must know whether the job has
// written to it.
void cover_output(const os::Text& path, const struct stat& status, bool is_read);
// In a process in which the files may have other numbers.
void forget_changed_files();

// Copies the contents, the mode and the time, durably. Returns 0 or an error.
long copy_file(const os::Text& from, const os::Text& to);

}  // namespace nv::resume
