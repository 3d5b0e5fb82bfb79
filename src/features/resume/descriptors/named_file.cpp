// Files, directories and devices that can be opened again by their paths.
#include "features/resume/descriptors/kinds.h"
#include "features/resume/descriptors/marks.h"
#include "features/resume/identity/inputs.h"
#include "features/resume/paths.h"
#include "features/resume/undo/aside.h"
#include "features/resume/undo/undo_log.h"
#include "process/memory/withheld.h"
#include "process/threads.h"

namespace nv::resume {
namespace {

bool is_named_file(const Found& found) {
  return ((found.flags & O_PATH) != 0 ||
          (found.path.view().starts_with('/') && !S_ISFIFO(found.status.st_mode))) &&
         is_named(found.path, found.status);
}

// The pids of the job's processes will be others. The first stays the program's after the main thread's exit.
os::Text without_own_pid(const os::Text& path) {
  std::string_view rest = path.view();
  if (!rest.starts_with("/proc/")) return path;
  rest.remove_prefix(std::string_view("/proc/").size());
  const auto pid = static_cast<pid_t>(os::take_number(rest));
  if (process::find_thread_by_pid(pid) == nullptr) return path;
  if (rest.starts_with("/task/")) {
    rest.remove_prefix(std::string_view("/task/").size());
    os::take_number(rest);
  }
  return os::Text::of("/proc/self", rest);
}

void save_named_file(const Found& found, Description& description) {
  const mode_t mode = found.status.st_mode;
  // A device that keeps state for each opening would come back without it.
  constexpr unsigned kMemoryDevices = 1;
  if (S_ISBLK(mode) ||
      (S_ISCHR(mode) && found.status.st_rdev >> 8 != kMemoryDevices && found.path.view() != "/dev/tty"))
    return description.cannot_resume(os::Text::of("the device ", found.path));
  if (S_ISDIR(mode) && mark_of(found.number).listing == 0 &&
      !is_synthetic(os::Text::of(found.path, "/").view()) &&
      os::sys(SYS_lseek, found.number, 0, SEEK_CUR) > 0)
    return description.cannot_resume(
        os::Text::of("a position in the directory ", found.path, " from before an exec"));
  description.watches_own_memory |= process::shows_memory(found.path.view());
  description.descriptors.put_bytes(portable(without_own_pid(found.path).view()).view());
  if (!S_ISREG(mode) || is_synthetic(found.path.view()) || (found.flags & O_PATH) != 0) return;
  require_input(found.path, found.status);
  if ((found.flags & O_ACCMODE) == O_RDONLY) return;
  description.outputs.put(
      OpenOutput{static_cast<size_t>(found.status.st_size), os::to_duration(found.status.st_mtim),
                 mark_of(found.number).is_exclusive, output_at(found.path, found.status).is_at_rest()});
  description.outputs.put_bytes(portable(found.path.view()).view());
}

long reopen_named_file(int flags, Rebuilding& rebuilding) {
  const os::Text path = located(rebuilding.descriptors.take_bytes());
  // The job has yet to append to it, and another that had made it has taken that back.
  if ((flags & O_APPEND) != 0) os::sys(SYS_mknod, path.c_str(), S_IFREG | 0666, 0);
  Opened file(open_own_file(path, flags & ~kFlagsOfOpening));
  if (!file.is_open()) refuse("it needs ", path, ": ", os::Errno{file.number()});
  return file.release();
}

}  // namespace

constexpr Kind kNamedFile{is_named_file, save_named_file, reopen_named_file};

}  // namespace nv::resume
