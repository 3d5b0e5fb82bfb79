#include "features/resume/calls/path_argument.h"

#include <fcntl.h>
#include <unistd.h>

#include "features/resume/paths.h"
#include "os/files/opened.h"
#include "process/procfs/entries.h"

namespace nv::resume {
namespace {

bool is_writable(const os::Text& path) { return os::sys(SYS_access, path.c_str(), W_OK) == 0; }

bool is_changeable(const os::Text& name) {
  return !name.empty() && !is_synthetic(name.view()) && is_writable(parent_of(name.view()));
}

// Gives a path under /proc the real id of the process or the thread that it names. Returns whether it had to.
bool translate_ids_in(os::Text& path) {
  if (process::thread_table[process::kMainThread].alias == 0 || !path.view().starts_with("/proc/"))
    return false;
  const std::optional<process::ProcEntry> entry = process::parse_proc_entry(path.view());
  if (!entry || entry->is_link ||
      (entry->kind == process::ProcEntry::kProgram && path.view().starts_with("/proc/self/")))
    return false;
  path = entry->real_path();
  return true;
}

}  // namespace

PathArgument::PathArgument(process::FileArgument file)
    : directory_(file.descriptor), path_(file.read_path()) {
  if (follow_move(path_) || translate_ids_in(path_)) *file.path = os::to_word(path_.c_str());
}

long PathArgument::examine(struct stat& status, bool follows) const {
  return os::sys(SYS_newfstatat, directory_, path_.c_str(), &status, follows ? 0 : AT_SYMLINK_NOFOLLOW);
}

os::Text PathArgument::existing_name(bool follows) const {
  if (path_.empty()) return directory_ == AT_FDCWD ? os::current_directory() : name_of_open(directory_);
  const os::Opened found(
      os::sys(SYS_openat, directory_, path_.c_str(), O_PATH | O_CLOEXEC | (follows ? 0 : O_NOFOLLOW)));
  return found.is_open() ? name_of_open(found.number()) : os::Text();
}

os::Text PathArgument::changeable_name() const {
  const os::Text name = resolved(directory_, path_, false);
  return is_changeable(name) ? name : os::Text();
}

os::Text PathArgument::new_name(bool follows) const {
  constexpr int kMostLinks = 40;
  struct stat status {};
  if (examine(status, follows) != -ENOENT) return {};
  os::Text name = resolved(directory_, path_, false);
  for (int links = 0; follows && links < kMostLinks; ++links) {
    const os::Text target = os::read_link(name);
    if (target.empty()) break;
    const os::Text from = target.view().starts_with('/') ? os::Text() : parent_of(name.view()).add("/");
    name = resolved(AT_FDCWD, os::Text::of(from, target), false);
  }
  return is_changeable(name) ? name : os::Text();
}

os::Text PathArgument::writable_file(struct stat& status) const {
  if (examine(status, true) != 0 || !S_ISREG(status.st_mode)) return {};
  const os::Text name = existing_name(true);
  return is_writable(name) ? name : os::Text();
}

}  // namespace nv::resume
