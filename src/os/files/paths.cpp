#include "os/files/paths.h"

#include <fcntl.h>

#include <climits>

#include "os/files/opened.h"
#include "os/syscall.h"

namespace nv::os {

Text current_directory() {
  char path[PATH_MAX] = {};
  sys(SYS_getcwd, &path[0], sizeof path);
  return Text::of(path[0] == '/' ? &path[0] : "");
}

Text read_link(const Text& path) {
  char target[PATH_MAX] = {};
  sys(SYS_readlink, path.c_str(), &target[0], sizeof target - 1);
  return Text::of(&target[0]);
}

Text path_of(int descriptor) { return read_link(Text::of("/proc/thread-self/fd/", descriptor)); }

// Closing any other kind of descriptor would release the program's record locks.
Text path_of(int directory, const char* path) {
  const Opened file(sys(SYS_openat, directory, path, O_PATH | O_CLOEXEC));
  return file.is_open() ? path_of(file.number()) : Text();
}

}  // namespace nv::os
