// Noticing other programs that write to a file which the job has mapped.
//
// Nothing tells which bytes the job has written through a mapping, so a rollback restores the whole file. It
// must not if some are another's. inotify tells of others' calls, and /proc of their mappings.
#pragma once

#include "features/resume/calls/aliases.h"
#include "os/pinned.h"
#include "os/text.h"

namespace nv::resume {

// The path is absolute.
void watch_mapped_file(const os::Text& path);
// In a new epoch, once the files that are still mapped have been given to that function again.
void forget_unmapped_files();

// For the committer, every moment. They tell the undo log of what they find. The first is also for a job that
// is paused, since what it finds would otherwise count against the next commit.
void look_for_other_writers();
void look_for_other_mappings();

// The program has opened the file.
void note_own_opening(Inode file);

// While one exists, changes to the file are the job's. The thread must have no Recording at either end.
class OwnChange : os::Pinned {
 public:
  explicit OwnChange(Inode file);
  ~OwnChange();

 private:
  int watch_ = 0;
};

}  // namespace nv::resume
