// Descriptors of files, directories and devices, and the locks that they hold.
#include <sys/file.h>
#include <sys/mman.h>

#include "process/calls/replacing.h"
#include "process/threads.h"
#include "resume/aside.h"
#include "resume/description.h"
#include "resume/inputs.h"
#include "resume/job.h"
#include "resume/paths.h"
#include "resume/undo_log.h"

namespace nv::resume {
namespace {

constexpr int kFlagsOfOpening = O_CREAT | O_EXCL | O_TRUNC | O_NOFOLLOW | (O_TMPFILE & ~O_DIRECTORY);

struct Lock {
  int command;  // For fcntl, or 0 for flock.
  struct flock region;
};

// The pids of the job's processes will be others.
os::Text without_own_pid(const os::Text& path) {
  std::string_view rest = path.view();
  if (!rest.starts_with("/proc/")) return path;
  rest.remove_prefix(std::string_view("/proc/").size());
  const auto pid = static_cast<pid_t>(os::take_number(rest));
  if (process::find_live_thread(pid) == nullptr) return path;
  if (rest.starts_with("/task/")) {
    rest.remove_prefix(std::string_view("/task/").size());
    os::take_number(rest);
  }
  return os::Text::of("/proc/self", rest);
}

std::string_view take_word(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return os::take_until(text, ' ');
}

uint64_t identity_of(const struct stat& status) { return status.st_ino * 0x9e3779b97f4a7c15 + status.st_dev; }

}  // namespace

void describe_named(const Found& found, Description& description) {
  const mode_t mode = found.status.st_mode;
  // A device that keeps state for each opening would come back without it.
  constexpr unsigned kMemoryDevices = 1;
  if (S_ISBLK(mode) ||
      (S_ISCHR(mode) && found.status.st_rdev >> 8 != kMemoryDevices && found.path.view() != "/dev/tty"))
    return description.cannot_resume(os::Text::of("the device ", found.path));
  description.descriptors.put_bytes(portable(without_own_pid(found.path).view()).view());
  if (!S_ISREG(mode) || is_synthetic(found.path.view()) || (found.flags & O_PATH) != 0) return;
  require_input(found.path, found.status, (found.flags & O_WRONLY) != 0);
  if ((found.flags & O_ACCMODE) == O_RDONLY) return;
  description.written_files.push_back(found.number);
  description.outputs.put(found.status.st_size);
  description.outputs.put((found.flags & O_RDWR) != 0);
  description.outputs.put_bytes(portable(found.path.view()).view());
}

long rebuild_named(int flags, Rebuilding& rebuilding) {
  const os::Text path = located(rebuilding.descriptors.take_bytes());
  Opened file(open_own_file(path, flags & ~kFlagsOfOpening));
  if (!file.is_open()) refuse("it needs ", path, ": ", os::Errno{file.number()});
  return file.release();
}

void describe_nameless(const Found& found, Description& description) {
  const nlink_t stashes = found.status.st_nlink != 0 && Stash::find(found.status).number != 0 ? 1 : 0;
  if (found.status.st_nlink > stashes && (found.flags & O_ACCMODE) != O_RDONLY)
    description.cannot_resume(
        os::Text::of("a file that has another name than it was opened by (", found.path, ")"));
  const uint64_t identity = identity_of(found.status);
  description.descriptors.put(identity);
  if (std::exchange(description.described[identity], true)) return;
  description.descriptors.put(description.saved_files.size());
  description.descriptors.put(found.status.st_size);
  description.descriptors.put_bytes(
      found.path.view().starts_with("/memfd:") ? "" : portable(parent_of(found.path.view()).view()).view());
  description.saved_files.push_back(found.number);
}

// It goes back to the disk that it was on, where that can be done.
long rebuild_nameless(int flags, Rebuilding& rebuilding) {
  Reader& reader = rebuilding.descriptors;
  int& made = rebuilding.objects[reader.take<uint64_t>()][0];
  if (made == 0) {
    const auto number = reader.take<size_t>();
    const auto size = reader.take<off_t>();
    long file = Opened(located(reader.take_bytes()), O_TMPFILE | O_RDWR, 0600).release();
    if (os::failed(file)) file = os::sys(SYS_memfd_create, "shared", MFD_CLOEXEC);
    if (os::failed(file)) return file;
    rebuilding.pages.load(keys_of_file(number), static_cast<int>(file));
    if (const long result = os::sys(SYS_ftruncate, file, size); result != 0) return result;
    made = static_cast<int>(file) + 1;
  }
  return Opened(os::Text::of("/proc/self/fd/", made - 1), flags & ~(kFlagsOfOpening | O_DIRECTORY)).release();
}

// A line is like "1: POSIX  ADVISORY  WRITE 123 08:01:456 0 EOF".
void describe_locks(const Found& found, Description& description) {
  process::for_each_fact(found.number, "lock:", [&](std::string_view text) {
    std::array<std::string_view, 8> words;
    for (std::string_view& word : words) word = take_word(text);
    if (words[1] == "LEASE") return description.cannot_resume(os::Text::of("the lease on ", found.path));
    Lock lock{words[1] == "FLOCK" ? 0 : words[1] == "POSIX" ? F_SETLK : F_OFD_SETLK, {}};
    lock.region.l_type = words[3] == "WRITE" ? F_WRLCK : F_RDLCK;
    lock.region.l_start = static_cast<off_t>(os::take_number(words[6]));
    if (words[7] != "EOF")
      lock.region.l_len = static_cast<off_t>(os::take_number(words[7])) + 1 - lock.region.l_start;
    description.attachments.put(Attachment::kLock);
    description.attachments.put(found.number);
    description.attachments.put(lock);
  });
}

// The threads of a run that has just been killed may have yet to let go.
void attach_lock(int descriptor, Reader& reader) {
  const auto lock = reader.take<Lock>();
  const int kind = lock.region.l_type == F_WRLCK ? LOCK_EX : LOCK_SH;
  for (const Duration deadline = os::now() + settings->wait;; os::sleep_for(1ms)) {
    const long result = lock.command == 0 ? os::sys(SYS_flock, descriptor, kind | LOCK_NB)
                                          : os::sys(SYS_fcntl, descriptor, lock.command, &lock.region);
    if (result == 0) return;
    if (os::now() >= deadline)
      refuse("its lock on ", os::path_of(descriptor), " cannot be taken again: ", os::Errno{result});
  }
}

}  // namespace nv::resume
