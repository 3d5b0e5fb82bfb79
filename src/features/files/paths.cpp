#include "features/files/paths.h"

#include <unistd.h>

#include "features/files/slices.h"
#include "os/files/paths.h"
#include "os/syscall.h"

namespace nv::files {
namespace {

os::Text if_named(const os::Text& path) {
  const bool is_gone = path.view().ends_with(" (deleted)") && os::sys(SYS_access, path.c_str(), F_OK) != 0;
  return path.view().starts_with('/') && !is_gone ? path : os::Text();
}

}  // namespace

os::Text path_of(int descriptor) { return if_named(os::path_of(descriptor)); }

os::Text resolve_name(int directory, const char* path) {
  os::Text found = if_named(os::path_of(directory, path));
  if (!found.empty()) return found;
  found = if_named(os::path_of(directory, os::Text::of(directory_of(path), ".").c_str()));
  return found.empty() ? found : found.add(found.view() == "/" ? "" : "/", base_name_of(path));
}

}  // namespace nv::files
