#include "os/files/paths.h"

#include <fcntl.h>

#include <climits>

#include "os/syscall.h"

namespace nv::os {

Text current_directory() {
  char path[PATH_MAX] = {};
  sys(SYS_getcwd, &path[0], sizeof path);
  return Text::of(path[0] == '/' ? &path[0] : "");
}

Text path_of(int descriptor) {
  char path[PATH_MAX] = {};
  sys(SYS_readlink, Text::of("/proc/thread-self/fd/", descriptor).c_str(), &path[0], sizeof path - 1);
  return Text::of(&path[0]);
}

// Closing any other kind of descriptor would release the program's record locks.
Text path_of(int directory, const char* path) {
  const long descriptor = sys(SYS_openat, directory, path, O_PATH | O_CLOEXEC);
  if (failed(descriptor)) return {};
  const Text found = path_of(static_cast<int>(descriptor));
  sys(SYS_close, descriptor);
  return found;
}

}  // namespace nv::os
