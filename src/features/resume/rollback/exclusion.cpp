#include "features/resume/rollback/exclusion.h"

#include <linux/magic.h>
#include <sys/statfs.h>

#include <cstdio>

#include "features/resume/paths.h"
#include "features/resume/rollback/file_bytes.h"

namespace nv::resume {
namespace {

// Returns 0 or an error, which is -EAGAIN only if somebody is in the way. NFS gives that answer anyway.
long take_lease(const Opened& file, int type, Duration patience) {
  struct statfs system {};
  if (file.call(SYS_fstatfs, &system) != 0 || system.f_type == NFS_SUPER_MAGIC) return -EINVAL;
  // Whoever comes meanwhile has this process signalled.
  file.call(SYS_fcntl, F_SETSIG, SIGURG);
  long result = 0;
  os::poll_until([&] { return (result = file.call(SYS_fcntl, F_SETLEASE, type)) != -EAGAIN; }, patience,
                 100us);
  return result;
}

}  // namespace

bool exclude_others(const Opened& file, Duration patience) {
  return take_lease(file, F_WRLCK, patience) == 0;
}

bool has_writers(const os::Text& path, Duration patience) {
  return take_lease(Opened(path, O_RDONLY), F_RDLCK, patience) == -EAGAIN;
}

// One whom the lease holds up has found the file already. So it first gets another name, from which it can
// come back.
long remove_if_unused(const os::Text& path) {
  const os::Text leaving = os::Text::of(path, ".nvthreads");
  const Opened directory(parent_of(path.view()), O_RDONLY);
  const auto put_back = [&] {
    if (os::sys(SYS_renameat2, AT_FDCWD, leaving.c_str(), AT_FDCWD, path.c_str(), RENAME_NOREPLACE) ==
            -EINVAL &&
        os::sys(SYS_link, leaving.c_str(), path.c_str()) == 0)
      os::sys(SYS_unlink, leaving.c_str());
  };
  put_back();
  const Opened file(open_own_file(path, O_RDONLY));
  if (!file.is_open()) return file.number();
  const long lease = take_lease(file, F_RDLCK, 100ms);
  if (lease == -EAGAIN || size_of(file) != 0) return directory.call(SYS_fsync);
  const bool is_leaving = os::sys(SYS_rename, path.c_str(), leaving.c_str()) == 0;
  long result = is_leaving ? directory.call(SYS_fsync) : 0;
  if ((lease == 0 && file.call(SYS_fcntl, F_GETLEASE) != F_RDLCK) || size_of(file) != 0) {
    put_back();
    if (os::sys(SYS_access, leaving.c_str(), F_OK) == 0)
      os::warn("another program is writing ", path, " as ", leaving);
  } else if (result == 0) {
    result = os::sys(SYS_unlink, (is_leaving ? leaving : path).c_str());
  }
  return result != 0 ? result : directory.call(SYS_fsync);
}

}  // namespace nv::resume
