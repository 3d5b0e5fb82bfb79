#include "store/directory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/holds/snapshot_files.h"
#include "store/unnamed_file.h"

namespace nv::store {

uint64_t unique_number() {
  return os::read_clock(CLOCK_REALTIME).count() * 0x9e3779b97f4a7c15 + os::sys(SYS_getpid);
}

long make_directories(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  const size_t slash = path.rfind('/');
  long result = os::sys(SYS_mkdir, os::Text::of(path).c_str(), 0700);
  if (result == -ENOENT && slash != std::string_view::npos && slash != 0) {
    const std::string_view parent(path.data(), slash);
    result = make_directories(parent);
    // One that we may write but not read cannot be synced by us.
    if (os::File holder; result == 0 && holder.open(os::Text::of(parent, "/..").c_str(), O_RDONLY) == 0)
      result = holder.call(SYS_fsync);
    if (result == 0) result = os::sys(SYS_mkdir, os::Text::of(path).c_str(), 0700);
  }
  return result == -EEXIST ? 0 : result;
}

bool Directory::open(const char* path, Access access, Duration wait, os::Tap* tap, Error& error) {
  path_ = os::Text::of(path);
  if (access == Access::kTemporary && path_.empty()) access = Access::kInMemory;
  access_ = access;
  tap_ = tap;
  directory_.set_tap(tap, static_cast<uint8_t>(FileId::kDirectory));
  if (access == Access::kRead) return open_directory(error);
  if (!is_temporary()) return open_and_lock(wait, error);
  if (access == Access::kTemporary && !open_directory(error)) return false;
  return std::ranges::all_of(unnamed_pending_files_, [&](os::File& file) {
    return check(create_temporary(FileId::kPending0, file), "create", FileId::kPending0, error);
  });
}

long Directory::create_temporary(FileId id, os::File& file) const {
  return access_ == Access::kInMemory ? file.create_in_memory(name_of(id), 0)
                                      : create_unnamed(directory_, file);
}

bool Directory::open_directory(Error& error) {
  const char* path = path_.c_str();
  long result = directory_.open(path, O_RDONLY | O_DIRECTORY);
  while (result == -ENOENT && access_ == Access::kCreate) {
    result = make_directories(path);
    if (os::failed(result))
      return error.set(result, "cannot create the store ", path, ": ", os::Errno{result});
    result = directory_.open(path, O_RDONLY | O_DIRECTORY);
    // Either it is a link that leads nowhere, or another writer has removed it again.
    if (struct stat link{}; os::sys(SYS_lstat, path, &link) == 0 && S_ISLNK(link.st_mode)) break;
  }
  if (result == -ENOTDIR) return error.set(result, path, " is not a store: ", os::Errno{result});
  return !os::failed(result) || error.set(result, "cannot open the store ", path, ": ", os::Errno{result});
}

// Each attempt opens the directory anew, since the writer that had it may have removed it.
bool Directory::open_and_lock(Duration wait, Error& error) {
  // Even with no wait, outlast a reader's has_writer(), which takes longer over a network.
  constexpr int kLeastAttempts = 20;
  const Duration deadline = os::now() + wait;
  for (int attempt = 1; open_directory(error); ++attempt) {
    const long result = lock_.try_take(directory_);
    if (result == 0) return true;
    close();
    const bool gives_up = attempt >= kLeastAttempts && os::now() >= deadline;
    if (result == -EWOULDBLOCK && gives_up)
      return error.set(EBUSY, "the store ", path_, " is in use by another program");
    if (gives_up || (result != -EWOULDBLOCK && result != -ENOENT))
      return error.set(result, "cannot lock the store ", path_, ": ", os::Errno{result});
    os::sleep_for(attempt < kLeastAttempts ? 1ms : 5ms);
  }
  return false;
}

void Directory::close() {
  for (os::File& file : unnamed_pending_files_) file.close();
  superblock_file_.close();
  lock_.close();
  directory_.close();
}

void Directory::fix_descriptors() const {
  directory_.fix();
  lock_.fix_descriptors();
  superblock_file_.fix();
  for (const os::File& file : unnamed_pending_files_) file.fix();
}

bool Directory::check_lock(Error& error) const {
  return !lock_.is_lost() || error.set(EIO, "this machine has lost its lock on ", path_,
                                       ", and another program may have the store");
}

bool Directory::make_again(Error& error) {
  if (!check_lock(error)) return false;
  struct stat status {};
  const long result = directory_.call(SYS_fstat, &status);
  if (result == -ESTALE || (result == 0 && status.st_nlink == 0)) {
    Directory again;
    if (!again.open(path_.c_str(), Access::kCreate, {}, tap_, error)) return false;
    if (!again.is_empty()) return error.set(EEXIST, path_, " has been replaced");
    if (!again.sync_parent(error) ||
        !check(directory_.redirect_to(again.directory_), "open", FileId::kDirectory, error))
      return false;
  }
  return check(lock_.renew(directory_), "lock", FileId::kLock, error);
}

bool Directory::is_at(const char* path) const {
  struct stat ours {};
  struct stat theirs {};
  return directory_.call(SYS_fstat, &ours) == 0 && os::sys(SYS_stat, path, &theirs) == 0 &&
         ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

dev_t Directory::device() const {
  struct stat status {};
  directory_.call(SYS_fstat, &status);
  return status.st_dev;
}

bool Directory::is_in_memory() const {
  const long type = directory_.file_system_type();
  return access_ == Access::kInMemory || type == TMPFS_MAGIC || type == RAMFS_MAGIC;
}

bool Directory::has_file(FileId file) const { return has_named(name_of(file)); }

bool Directory::has_named(const char* name) const {
  return !is_temporary() && directory_.call(SYS_faccessat, name, F_OK) == 0;
}

long Directory::open_named(const char* name, os::File& file) const {
  return file.open_in(directory_, name, O_RDONLY | O_NONBLOCK);
}

long Directory::rename(const char* from, const char* to) const {
  long result = -EBADF;
  directory_.with_descriptor([&](int number) { result = directory_.call(SYS_renameat, from, number, to); });
  return result;
}

bool Directory::still_has(FileId id, const os::File& file) const {
  return is_temporary() || leads_to(directory_, name_of(id), file);
}

bool Directory::has_writer() const { return WriterLock::is_pending(directory_); }

// The writer holds the lock only for as long as it takes to look.
void Directory::pin() const {
  for (int attempt = 0; attempt < 100 && superblock_file_.call(SYS_flock, LOCK_SH | LOCK_NB) == -EWOULDBLOCK;
       ++attempt)
    os::sleep_for(1ms);
}

void Directory::unpin() const { superblock_file_.call(SYS_flock, LOCK_UN); }

bool Directory::is_pinned() const { return is_locked_against(superblock_file_, LOCK_EX); }

bool Directory::is_empty() const {
  if (is_temporary()) return true;
  // What NFS calls a file that has been deleted and is still open.
  constexpr std::string_view kDeletedOnNfs = ".nfs";
  bool empty = true;
  const auto check_entry = [&](std::string_view name) {
    // A reader may make these while the store is being removed.
    if (name == name_of(FileId::kKept) || name == name_of(FileId::kKeptIndex)) return;
    empty &= name == "." || name == ".." || name == "lost+found" || name == name_of(FileId::kLock) ||
             name == name_of(FileId::kNewSuperblock) || name.starts_with(kDeletedOnNfs) || name == kJobLink ||
             std::ranges::count(kJobFiles, name) != 0;
  };
  return for_each_name(check_entry) == 0 && empty;
}

const os::File* Directory::unnamed_file(FileId id) const {
  const size_t index = std::ranges::find(kPendingFiles, id) - std::begin(kPendingFiles);
  return is_temporary() && index < unnamed_pending_files_.size() ? &unnamed_pending_files_[index] : nullptr;
}

// Without O_NONBLOCK, a pipe in a file's place would make this wait for ever.
long Directory::open_tapped(FileId id, int flags, os::File& file) const {
  if (const os::File* kept = unnamed_file(id)) return file.duplicate(*kept);
  if (is_temporary()) return (flags & O_CREAT) != 0 ? create_temporary(id, file) : -ENOENT;
  file.set_tap(tap_, static_cast<uint8_t>(id));
  return file.open_in(directory_, name_of(id), flags | O_NONBLOCK, 0600);
}

bool Directory::open_file(FileId id, bool required, os::File& file, Error& error) const {
  const long result =
      open_tapped(id, access_ == Access::kRead ? O_RDONLY : O_RDWR | (required ? 0 : O_CREAT), file);
  if (result == -ENOENT && required) return missing(id, error);
  if (result == 0 && access_ != Access::kRead && !is_temporary()) tie_to_lease(file);
  return (result == -ENOENT && access_ == Access::kRead) || check(result, "open", id, error);
}

long Directory::open_with(FileId id, int flags, os::File& file) const {
  long result = (flags & O_EXCL) != 0 ? -ENOENT : open_tapped(id, flags & ~O_CREAT, file);
  if (result == -ENOENT && (flags & O_CREAT) != 0) {
    result = open_tapped(id, flags | O_NOFOLLOW, file);
    if (result == 0) give_to_owner_of(directory_, file);
  }
  if (result == 0 && access_ != Access::kRead) tie_to_lease(file);
  return result;
}

bool Directory::sync(Error& error) const {
  return is_temporary() || check(directory_.call(SYS_fsync), "sync", FileId::kDirectory, error);
}

bool Directory::sync_parent(Error& error) const {
  if (is_temporary()) return true;
  os::File parent;
  const long opened = open_tapped(FileId::kParent, O_RDONLY, parent);
  const long result = opened == 0 ? parent.call(SYS_fsync) : opened;
  // It may be closed to us, or lie on a file system that is never written, with the store mounted on it.
  return result == -EACCES || result == -EINVAL || result == -EROFS ||
         check(result, "sync", FileId::kParent, error);
}

bool Directory::check(long result, const char* action, FileId file, Error& error) const {
  return !os::failed(result) ||
         error.set(result, "cannot ", action, " ", path_, "/", name_of(file), ": ", os::Errno{result});
}

void Directory::remove_file(FileId file) const {
  if (const os::File* kept = unnamed_file(file)) kept->resize(0);
  if (!is_temporary()) directory_.call(SYS_unlinkat, name_of(file), 0);
}

void Directory::remove() const {
  if (Error ignored; !is_temporary()) remove_snapshot_files(*this, ignored);
  // The superblock outlasts the data, so that what an interruption leaves is still known to be ours.
  for (size_t file = kFileCount; file-- > 0;) remove_file(static_cast<FileId>(file));
  os::sys(SYS_rmdir, path_.c_str());
}

}  // namespace nv::store
