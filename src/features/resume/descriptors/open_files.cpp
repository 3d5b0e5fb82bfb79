// Descriptors of files, directories and devices, and the locks that they hold.
#include <sys/file.h>
#include <sys/mman.h>

#include "features/resume/descriptors/marks.h"
#include "features/resume/identity/inputs.h"
#include "features/resume/image/description.h"
#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/undo/aside.h"
#include "features/resume/undo/undo_log.h"
#include "process/calls/replacing.h"
#include "process/threads.h"

namespace nv::resume {
namespace {

constexpr int kFlagsOfOpening = O_CREAT | O_EXCL | O_TRUNC | O_NOFOLLOW | (O_TMPFILE & ~O_DIRECTORY);

constexpr std::string_view kMemoryPrefix = "/memfd:";

// Its name follows if it is in memory, and otherwise the portable path of its directory.
struct Nameless {
  size_t number;  // In keys_of_file().
  off_t size;
  mode_t mode;
  bool is_in_memory;
};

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
  if (S_ISDIR(mode) && mark_of(found.number).listing == 0 &&
      !is_synthetic(os::Text::of(found.path, "/").view()) &&
      os::sys(SYS_lseek, found.number, 0, SEEK_CUR) > 0)
    return description.cannot_resume(
        os::Text::of("a position in the directory ", found.path, " from before an exec"));
  description.descriptors.put_bytes(portable(without_own_pid(found.path).view()).view());
  if (!S_ISREG(mode) || is_synthetic(found.path.view()) || (found.flags & O_PATH) != 0) return;
  require_input(found.path, found.status);
  if ((found.flags & O_ACCMODE) == O_RDONLY) return;
  description.outputs.put(
      OpenOutput{static_cast<size_t>(found.status.st_size), os::to_duration(found.status.st_mtim),
                 mark_of(found.number).is_exclusive, output_at(found.path, found.status).is_at_rest()});
  description.outputs.put_bytes(portable(found.path.view()).view());
}

long rebuild_named(int flags, Rebuilding& rebuilding) {
  const os::Text path = located(rebuilding.descriptors.take_bytes());
  // The job has yet to append to it, and another that had made it has taken that back.
  if ((flags & O_APPEND) != 0) os::sys(SYS_mknod, path.c_str(), S_IFREG | 0666, 0);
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
  const bool is_in_memory = found.path.view().starts_with(kMemoryPrefix);
  description.descriptors.put(
      Nameless{description.saved_files.size(), found.status.st_size, found.status.st_mode, is_in_memory});
  std::string_view name = found.path.view();
  if (is_in_memory) name = {name.begin() + kMemoryPrefix.size(), name.begin() + name.rfind(' ')};
  description.descriptors.put_bytes(is_in_memory ? name : portable(parent_of(name).view()).view());
  description.saved_files.push_back(found.number);
  // A seal may forbid a mapping that the job has from before.
  if (const long seals = os::sys(SYS_fcntl, found.number, F_GET_SEALS); is_in_memory && seals > 0) {
    description.attachments.put(Attachment::kSeals);
    description.attachments.put(found.number);
    description.attachments.put(seals);
  }
}

// It goes back to the disk that it was on, where that can be done.
long rebuild_nameless(int flags, Rebuilding& rebuilding) {
  Reader& reader = rebuilding.descriptors;
  int& made = rebuilding.objects[reader.take<uint64_t>()][0];
  if (made == 0) {
    const auto saved = reader.take<Nameless>();
    const std::string_view name = reader.take_bytes();
    long file = saved.is_in_memory ? -ENOENT : Opened(located(name), O_TMPFILE | O_RDWR, 0600).release();
    if (os::failed(file)) {
      file = os::sys(SYS_memfd_create, os::Text::of(saved.is_in_memory ? name : "shared").c_str(),
                     MFD_CLOEXEC | MFD_ALLOW_SEALING);
    }
    if (os::failed(file)) return file;
    rebuilding.pages.load(keys_of_file(saved.number), static_cast<int>(file));
    if (const long result = os::sys(SYS_ftruncate, file, saved.size); result != 0) return result;
    os::sys(SYS_fchmod, file, saved.mode & ALLPERMS);
    made = static_cast<int>(file) + 1;
    if ((flags & O_ACCMODE) == O_RDWR) return rebuilding.hand_out(made - 1);
  }
  return open_own_file(os::Text::of("/proc/self/fd/", made - 1), flags & ~(kFlagsOfOpening | O_DIRECTORY));
}

void attach_seals(int descriptor, Reader& reader) {
  os::sys(SYS_fcntl, descriptor, F_ADD_SEALS, reader.take<long>());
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
