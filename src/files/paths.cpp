#include "files/paths.h"

#include <fcntl.h>
#include <unistd.h>

#include <climits>

#include "files/slices.h"
#include "os/syscall.h"

namespace nv::files {
namespace {

// Closing any other kind of descriptor would release the program's record locks.
os::Text resolve(int directory, const char* path) {
  const long descriptor = os::sys(SYS_openat, directory, path, O_PATH | O_CLOEXEC);
  if (os::failed(descriptor)) return {};
  os::Text found = path_of(static_cast<int>(descriptor));
  os::sys(SYS_close, descriptor);
  return found;
}

}  // namespace

os::Text path_of(int descriptor) {
  char path[PATH_MAX] = {};
  os::sys(SYS_readlink, os::Text::of("/proc/thread-self/fd/", descriptor).c_str(), &path[0], sizeof path - 1);
  const std::string_view found = &path[0];
  const bool is_gone = found.ends_with(" (deleted)") && os::sys(SYS_access, &path[0], F_OK) != 0;
  return found.starts_with('/') && !is_gone ? os::Text::of(found) : os::Text();
}

os::Text resolve_name(int directory, const char* path) {
  os::Text found = resolve(directory, path);
  if (!found.empty()) return found;
  found = resolve(directory, os::Text::of(directory_of(path), ".").c_str());
  return found.empty() ? found : found.add(found.view() == "/" ? "" : "/", base_name_of(path));
}

}  // namespace nv::files
