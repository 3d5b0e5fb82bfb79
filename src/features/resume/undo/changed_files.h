// The regular files that the job has changed in this epoch, and the start of their histories; see writes.h.
#pragma once

#include <sys/stat.h>

#include "features/resume/identity/inputs.h"
#include "features/resume/undo/recording.h"

namespace nv::resume {

// A file that is about to be changed.
struct Subject {
  Inode inode;
  bool is_exclusive;
  int descriptor;        // -1 if it is known by its path,
  const os::Text* path;  // which is absolute, and without symbolic links.

  static Subject at(const os::Text& path, const struct stat& status, bool is_exclusive) {
    return {Inode::of(status), is_exclusive, -1, &path};
  }
};

// It has just been made, under a record with this serial. Nothing that it held needs to be kept.
void note_created(const os::Text& path, const struct stat& status, uint64_t serial, bool is_exclusive);

// For these two, the caller has a Recording. The first says whether this epoch has made the file. After the
// second, further changes begin a new history.
bool is_new_file(const struct stat& status);
void end_history(const struct stat& status);

// While the job is paused, in a new epoch: the file is open for writing. The manifest has its size too, so an
// exclusive file's history can begin without a sync, unless it is at rest.
void cover_output(const os::Text& path, const struct stat& status, bool is_exclusive, bool is_at_rest);
// For the committer, every moment.
void seal_resting_files();

// The rest is for writes.cpp, which has a Recording.

constexpr size_t kNowhere = SIZE_MAX;

struct ChangedFile {
  Inode inode;
  uint64_t epoch;
  uint64_t serial;
  size_t kept_size;  // The bytes before this were there when the history began.
  bool is_new;
  bool is_exclusive;
  bool is_unrecorded;
  bool is_durable;  // Its first record is.
  bool is_logged;   // Otherwise it has no name, and is saved with the memory.
  Stash stash;
  Output* claimed;
  Run run;
  uint64_t run_number;
  size_t run_offset;
  bool is_run_behind;  // Its record still has the last append as pending.
  Duration changed_at;

  // Null once its name leads to another file.
  Output* output() const { return claimed != nullptr && claimed->inode == inode.number ? claimed : nullptr; }
};

long examine(const Subject& subject, struct stat& status);
os::Text path_of(const Subject& subject);

ChangedFile* find_changed(Inode inode);
// Begins one if the file has none. Null if nothing need be recorded.
ChangedFile* history_of(const Subject& subject, Recording& recording);
// Logs the old contents of the range, where the history does not have them yet.
void log_blocks(ChangedFile& file, const Subject& subject, ByteRange range, Recording& recording);
void unseal(ChangedFile& file);
void note_shrunk(const ChangedFile& file);

}  // namespace nv::resume
