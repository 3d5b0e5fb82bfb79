#include "features/files/sharing/children.h"

#include <fcntl.h>
#include <unistd.h>

#include "commit/regions/regions.h"
#include "features/files/files.h"
#include "features/files/leaving.h"
#include "features/files/managed_files.h"
#include "features/files/sharing/control_block.h"
#include "features/files/sharing/sharing.h"

namespace nv::files {
namespace {

struct SetDown {
  ByteRange place;
  Inode inode;
  char path[PATH_MAX];
};

struct SetDownFiles {
  std::array<SetDown, kMostFiles> all;
  size_t count;
};
NV_SHARED_STATE(SetDownFiles, set_down, /*fork=*/os::kKept, /*resume=*/os::kKept);

bool can_be_set_down(const ManagedFile& file) {
  return file.object == 0 ||
         (!has_borrowers(file.segment()) &&
          os::sys(SYS_faccessat2, AT_FDCWD, &file.record().path.text[0], R_OK | W_OK, AT_EACCESS) == 0);
}

bool can_all_be_set_down() {
  if (!holds_any() || are_parents() || has_other_threads() || commit::in_region() || commit::is_simulated())
    return false;
  const FilesGuard guard;
  return std::ranges::all_of(managed_files(), can_be_set_down) && !has_used_semaphores_in_files();
}

void set_all_down() {
  const FilesGuard guard;
  for (ManagedFile& file : managed_files()) {
    if (file.object == 0) continue;
    SetDown& entry = set_down.all[set_down.count++];
    entry.place = file_segment_at(file.object)->range;
    entry.inode = file.inode;
    *std::ranges::copy(file.record().path.view(), &entry.path[0]).out = '\0';
    drop(file);
  }
  std::ranges::sort(std::span(set_down.all).first(set_down.count), {},
                    [](const SetDown& entry) { return entry.place.begin; });
}

bool take_up(const SetDown& entry, store::Error& error) {
  const FilesGuard guard;
  OwnDescriptor own(entry.inode);
  os::File opened;
  if (const long result = own.file() != nullptr ? 0 : opened.open(&entry.path[0], O_RDWR | O_NONBLOCK);
      result != 0)
    return error.set(result, os::Errno{result});
  const os::File& file = own.file() != nullptr ? *own.file() : opened;
  struct stat status {};
  if (file.call(SYS_fstat, &status) != 0 || Inode::of(status) != entry.inode)
    return error.set(ESTALE, "another file has its name");
  const ManagedFile* taken = nullptr;
  file.with_descriptor([&](int descriptor) { taken = take(descriptor, status, 0, error, entry.place); });
  if (taken != nullptr) taken->publish();
  return taken != nullptr;
}

void take_all_up() {
  if (!attach_own_store())
    os::fatal("the daemon cannot keep ", &set_down.all[0].path[0],
              " mapped, since it has no store (NVTHREADS_FILES)");
  for (const SetDown& entry : std::span(set_down.all).first(std::exchange(set_down.count, 0))) {
    if (store::Error error; !take_up(entry, error))
      os::fatal("the daemon cannot keep ", &entry.path[0], " mapped: ", error.message);
  }
  // The copies hold what the files do, so the program need not sync before its regions can commit.
  commit::sync_thread();
}

}  // namespace

void set_files_down() {
  process::in_runtime([] {
    if (store::Error error; !can_all_be_set_down() || !write_back_and_keep(error)) return;
    set_all_down();
    commit::sync_thread();
  });
}

bool are_files_set_down() { return set_down.count != 0; }

void take_files_up() {
  if (are_files_set_down()) process::in_runtime(take_all_up);
}

}  // namespace nv::files
