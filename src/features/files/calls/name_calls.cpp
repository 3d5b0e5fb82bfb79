// The calls that find a file by its name. Recovery comes before each, and the store follows changes of name.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "commit/commit.h"
#include "commit/regions/regions.h"
#include "features/files/calls/calls.h"
#include "features/files/files.h"
#include "features/files/leaving.h"
#include "features/files/managed_files.h"
#include "features/files/sharing/children.h"
#include "features/files/sharing/sharing.h"
#include "features/files/stored/write_back.h"
#include "os/files/paths.h"
#include "process/safepoint.h"

namespace nv::files {
namespace {

void recover_stores_of(const os::Text& path) {
  if (!commit::has_store() && !is_borrowing()) recover_own_store();
  recover_marked_store(path.c_str());
}

// A path among a call's arguments. One that cannot be read is empty, and is left for the kernel to refuse.
class Name {
 public:
  explicit Name(process::FileArgument file) : directory_(file.descriptor), path_(file.read_path()) {}

  os::Text resolved() const { return path_.empty() ? path_ : resolve_name(directory_, path_.c_str()); }
  std::optional<Inode> inode(int flags) const { return Inode::at(path_.c_str(), directory_, flags); }
  // Needs a FilesGuard.
  ManagedFile* held(int flags) const {
    const std::optional<Inode> found = inode(flags);
    return found ? find_managed(*found) : nullptr;
  }
  void recover() const {
    if (const os::Text path = resolved(); is_chosen(path.view())) recover_stores_of(path);
  }

 private:
  int directory_;
  os::Text path_;
};

// The holder may be dying, or writing the file back.
bool is_held_elsewhere(const Name& name) {
  const auto is_claimed = [&] {
    const std::optional<Inode> inode = name.inode(0);
    const FilesGuard guard;
    const ManagedFile* file = inode ? find_managed(*inode) : nullptr;
    os::File socket;
    return inode && file == nullptr && !claim(*inode, socket, 0ns) && !borrow_late(*inode);
  };
  for (const Duration deadline = os::now() + settings().wait; is_claimed();) {
    if (os::now() >= deadline) return true;
    const process::Blocked blocked;
    os::sleep_for(1ms);
  }
  return false;
}

long on_opening(FileOperation& operation) {
  const Name name(operation.file);
  long& flags = *operation.flags_argument;
  if ((flags & (O_PATH | O_DIRECTORY)) != 0) return operation.proceed();
  if (const os::Text path = name.resolved(); is_chosen(path.view())) {
    if (are_parents()) forget_idle_borrowed();
    if (is_held_elsewhere(name))
      return refuse(EBUSY, path.view(), "opening a file that another process has mapped");
    recover_stores_of(path);
  }
  bool truncates = false;
  if ((flags & O_TRUNC) != 0 && holds_any()) {
    const FilesGuard guard;
    truncates = name.held(0) != nullptr;
  }
  if (truncates) flags &= ~O_TRUNC;
  const long descriptor = operation.proceed();
  if (descriptor < 0 || !holds_any()) return descriptor;
  // This also waits for a write-back, which would release any record lock that the program went on to take.
  const FilesGuard guard;
  if (!truncates) return descriptor;
  ManagedFile* file = opening_of(static_cast<int>(descriptor)).file;
  if (file != nullptr) {
    file->resize(0);
    file->publish();
  } else {
    os::sys(SYS_ftruncate, descriptor, 0);
  }
  return descriptor;
}

void correct_size(const FileOperation& operation) {
  const std::optional<process::FileStatus> status = holds_any() ? operation.status() : std::nullopt;
  if (!status) return;
  const FilesGuard guard;
  if (const ManagedFile* file = find_managed(status->inode))
    operation.replace_status({status->inode, file->record().size});
}

long on_status(FileOperation& operation) {
  if (operation.file.path != nullptr && !commit::has_store()) Name(operation.file).recover();
  for (;;) {
    const uint64_t seen = count_drops();
    if (const long result = operation.proceed(); result != 0) return result;
    correct_size(operation);
    // A file that was written back in between may have had its old size.
    if (count_drops() == seen) return 0;
  }
}

// The store learns of a change of name durably before the directory does. Inside a region it cannot, so if
// the region is then lost, recovery misses the file and refuses it.
class Renaming {
 public:
  // What it does to a file that has the new name.
  enum class Kind : uint8_t { kReplaces, kKeeps, kExchanges };

  // `named` gets the name of `replaced`, which may be the only one. With `follows`, a symbolic link
  // there stands for its target.
  Renaming(const Name* named, const Name& replaced, Kind kind, bool follows = false)
      : named_(named), replaced_(replaced), kind_(kind), follows_(follows) {}

  long run(const FileOperation& operation) const {
    if (named_ != nullptr) named_->recover();
    replaced_.recover();
    if (!holds_any() || are_parents()) return operation.proceed();
    // A program with a journal of its own counts on a sync coming before the removal or renaming that follows
    // it.
    if (commit::own_region.promise != nullptr && !state.has_warned_of_order.exchange(true)) {
      os::warn("the program syncs a mapped file and then removes or renames ", replaced_.resolved(),
               " under one lock; the sync is made only at the unlock (NVTHREADS_FILES)");
    }
    long result = announce();
    const bool is_announced = result == 1;
    if (is_announced) result = sync_files();
    if (result == 0) result = operation.proceed();
    // The call has happened, whatever becomes of this. The layer below reports a failure.
    if (follow() || is_announced) sync_files();
    return result;
  }

 private:
  // Inside a region the file is written ahead of the call, which cannot be taken back.
  bool is_bound_to_fail(const ManagedFile& moved) const {
    const os::Text target = replaced_.resolved();
    const os::Text directory = os::Text::of(os::directory_of(target.view()));
    struct stat status {};
    if (os::sys(SYS_stat, directory.c_str(), &status) != 0 || status.st_dev != moved.inode.device ||
        os::sys(SYS_access, directory.c_str(), W_OK) != 0)
      return true;
    const std::optional<Inode> taken = replaced_.inode(AT_SYMLINK_NOFOLLOW);
    status = os::status_at(target.c_str());
    return taken && (kind_ == Kind::kKeeps || (S_ISDIR(status.st_mode) && Inode::of(status) == *taken));
  }

  // Returns 1 if a managed file is concerned, else 0 or an error.
  long announce() const {
    const FilesGuard guard;
    ManagedFile* const moved = named_ != nullptr ? named_->held(follows_ ? 0 : AT_SYMLINK_NOFOLLOW) : nullptr;
    ManagedFile* const lost = replaced_.held(AT_SYMLINK_NOFOLLOW);
    if (kind_ == Kind::kExchanges && (moved != nullptr || lost != nullptr))
      return refuse(EINVAL, (moved != nullptr ? moved : lost)->record().path.view(), "RENAME_EXCHANGE");
    if (moved != nullptr && is_bound_to_fail(*moved)) return 0;
    // Nothing would lead to its other names.
    if (struct stat status{}; lost != nullptr && lost != moved && kind_ == Kind::kReplaces &&
                              lost->record().other_path.view().empty() &&
                              lost->place.call(SYS_fstat, &status) == 0 && status.st_nlink > 1)
      return refuse(EBUSY, lost->record().path.view(), "removing one of several names");
    if (store::Error error; moved != nullptr && commit::in_region() && !write_ahead_of_region(*moved, error))
      return refuse(error.code, moved->record().path.view(), "a rename or link under a lock (", error.message,
                    ")");
    if (moved != nullptr) moved->record().other_path.assign(replaced_.resolved().view());
    if (lost != nullptr && lost != moved) lost->record().is_unlinked = 1;
    for (ManagedFile* file : {moved, lost}) {
      if (file != nullptr) file->note_change();
    }
    return moved != nullptr || lost != nullptr ? 1 : 0;
  }

  // A directory above the file may have moved. Returns whether any record has changed.
  static bool follow() {
    const FilesGuard guard;
    bool changed = false;
    for (ManagedFile& file : managed_files()) {
      struct stat status {};
      if (file.object == 0 || file.record().stage == Stage::kDone || file.place.call(SYS_fstat, &status) != 0)
        continue;
      os::Text path;
      file.place.with_descriptor([&](int descriptor) { path = path_of(descriptor); });
      Record& record = file.record();
      if (status.st_nlink != 0 && record.is_unlinked == 0 &&
          (path.empty() || path.view() == record.path.view()))
        continue;
      if (!path.empty()) {
        sync_directory_of(path.view());
        record.path.assign(path.view());
      }
      // A new file of that name may look just as this one did.
      if (status.st_nlink == 0) {
        sync_directory_of(record.path.view());
        record.stage = Stage::kDone;
      }
      record.is_unlinked = 0;
      record.store.assign(real_store_path().view());
      file.note_change();
      note_irrevocable();
      changed = true;
    }
    return changed;
  }

  const Name* named_;
  const Name& replaced_;
  Kind kind_;
  bool follows_;
};

long on_unlink(FileOperation& operation) {
  return Renaming(nullptr, Name(operation.file), Renaming::Kind::kReplaces).run(operation);
}

long on_link(FileOperation& operation) {
  const Name named(operation.source);
  const bool follows = (operation.flags & AT_SYMLINK_FOLLOW) != 0;
  return Renaming(&named, Name(operation.file), Renaming::Kind::kKeeps, follows).run(operation);
}

long on_rename(FileOperation& operation) {
  const Name named(operation.source);
  const Renaming::Kind kind = (operation.flags & RENAME_EXCHANGE) != 0    ? Renaming::Kind::kExchanges
                              : (operation.flags & RENAME_NOREPLACE) != 0 ? Renaming::Kind::kKeeps
                                                                          : Renaming::Kind::kReplaces;
  return Renaming(&named, Name(operation.file), kind).run(operation);
}

}  // namespace

long resize_named(const FileOperation& operation) {
  const Name name(operation.file);
  name.recover();
  if (holds_any() && operation.size >= 0) {
    const FilesGuard guard;
    if (ManagedFile* file = name.held(0)) {
      const long result = file->resize(operation.size);
      file->publish();
      return result;
    }
  }
  return operation.proceed();
}

void watch_name_calls() {
  using enum FileOperation::Kind;
  handle_file_operations({kOpen}, on_opening);
  handle_file_operations({kStatusOfName, kStatusOfOpen}, on_status);
  handle_file_operations({kRemove}, on_unlink);
  handle_file_operations({kLink}, on_link);
  handle_file_operations({kRename}, on_rename);
}

}  // namespace nv::files
