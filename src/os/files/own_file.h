// Opening a file again that the program has made read-only while it had it open for writing.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "os/syscall.h"

namespace nv::os {

// `open` returns a negated errno value if it fails.
template <class Open>
long open_as_owner(const char* path, Open open) {
  const long result = open();
  struct stat status {};
  if (result != -EACCES || sys(SYS_stat, path, &status) != 0 ||
      sys(SYS_chmod, path, status.st_mode | S_IRUSR | S_IWUSR) != 0)
    return result;
  const long again = open();
  sys(SYS_chmod, path, status.st_mode);
  return again;
}

}  // namespace nv::os
