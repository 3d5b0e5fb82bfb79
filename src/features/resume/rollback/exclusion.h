// Keeping other programs from a file during a rollback, with the kernel's leases.
//
// A lease is given only while nobody else has the file open, and holds up whoever opens it afterwards. Only
// the file's owner gets one, and only on a local file system.
#pragma once

#include "features/resume/undo/aside.h"
#include "os/clock.h"

namespace nv::resume {

// Tries for so long. Until the descriptor is closed, this process must not open the file again either.
bool exclude_others(const Opened& file, Duration patience);
// False if that cannot be told. The threads of a run that has just been killed may have yet to let go.
bool has_writers(const os::Text& path, Duration patience);
// Removes the file if it is empty, and nobody is about to write it. Returns 0 or an error.
long remove_if_unused(const os::Text& path);

// Jobs that append to one file take turns to look at it and to take their bytes out.
// It locks a byte that no file reaches. A program that keeps the whole file locked is no such job, and is not
// waited for.
class RollbackTurn {
 public:
  explicit RollbackTurn(const os::Text& path) : file_(open_own_file(path, O_RDWR | O_NOFOLLOW)) {
    const struct flock wanted = {F_WRLCK, SEEK_SET, off_t{1} << 62, 1, 0};
    for (const Duration deadline = os::now() + 60s; os::now() < deadline; os::sleep_for(1ms)) {
      struct flock holder = wanted;
      if (file_.call(SYS_fcntl, F_OFD_SETLK, &wanted) != -EAGAIN) return;
      file_.call(SYS_fcntl, F_OFD_GETLK, &holder);
      if (holder.l_type != F_UNLCK && holder.l_start != wanted.l_start) return;
    }
  }

  const Opened& file() const { return file_; }

 private:
  Opened file_;
};

}  // namespace nv::resume
