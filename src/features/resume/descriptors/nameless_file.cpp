// Files that have been removed or never had a name, memfds among them. Their bytes are saved with the memory.
#include <sys/mman.h>

#include "features/resume/descriptors/kinds.h"
#include "features/resume/paths.h"
#include "features/resume/undo/aside.h"
#include "features/resume/undo/undo_log.h"

namespace nv::resume {
namespace {

bool is_nameless_file(const Found& found) {
  return S_ISREG(found.status.st_mode) && found.path.view().starts_with('/') &&
         !is_named(found.path, found.status);
}

constexpr std::string_view kMemoryPrefix = "/memfd:";

// Its name follows if it is in memory, and otherwise the portable path of its directory.
struct Nameless {
  size_t number;  // In keys_of_file().
  off_t size;
  mode_t mode;
  bool is_in_memory;
};

uint64_t identity_of(const struct stat& status) { return status.st_ino * 0x9e3779b97f4a7c15 + status.st_dev; }

void attach_seals(int descriptor, long seals) { os::sys(SYS_fcntl, descriptor, F_ADD_SEALS, seals); }

void save_nameless_file(const Found& found, Description& description) {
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
  if (const long seals = os::sys(SYS_fcntl, found.number, F_GET_SEALS); is_in_memory && seals > 0)
    description.attach_later<attach_seals>(found.number, seals);
}

// It goes back to the disk that it was on, where that can be done.
long reopen_nameless_file(int flags, Rebuilding& rebuilding) {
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

}  // namespace

constexpr Kind kNamelessFile{is_nameless_file, save_nameless_file, reopen_nameless_file};

}  // namespace nv::resume
