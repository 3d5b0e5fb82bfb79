#include "store/writer_lock.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "store/directory.h"

namespace nv::store {
namespace {

constexpr const char* kName = name_of(FileId::kLock);
// Without O_NONBLOCK, a pipe in the file's place would make opening it wait for ever.
constexpr int kOpenFlags = O_NOFOLLOW | O_NONBLOCK;

// The second word tells a mark from damage.
struct Mark {
  uint64_t number;
  uint64_t complement;
};

bool is_on_nfs(const os::File& file) { return file.file_system_type() == NFS_SUPER_MAGIC; }

// A descriptor that is in use keeps its number, which a seccomp filter may know.
long replace(os::File& file, os::File& with) {
  if (file.is_open()) return file.redirect_to(with);
  file = std::move(with);
  return 0;
}

}  // namespace

bool revalidate(const os::File& file) {
  struct statx status {};
  const long result =
      file.call(SYS_statx, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &status);
  return result == 0 ? status.stx_nlink != 0 : result != -ESTALE;
}

// Nobody but root can give a file away.
void give_to_owner_of(const os::File& directory, const os::File& file) {
  struct stat status {};
  if (directory.call(SYS_fstat, &status) == 0 && os::sys(SYS_geteuid) == 0)
    file.call(SYS_fchown, status.st_uid, status.st_gid);
}

bool is_locked_against(const os::File& file, int kind) {
  const long result = file.call(SYS_flock, kind | LOCK_NB);
  if (result == 0) file.call(SYS_flock, LOCK_UN);
  return result == -EWOULDBLOCK;
}

bool leads_to(const os::File& directory, const char* name, const os::File& file) {
  struct stat named {};
  struct stat opened {};
  const long result = directory.call(SYS_newfstatat, name, &named, 0);
  if (result == -ENOENT || result == -ESTALE) return false;
  if (result != 0) return true;
  const long known = file.call(SYS_fstat, &opened);
  return known == 0 ? named.st_ino == opened.st_ino : known != -ESTALE;
}

// The client fails all input and output of a lock's owner, wherever the lock lay. No data is ever this far
// out.
void tie_to_lease(const os::File& file) {
  const struct flock lock { F_RDLCK, SEEK_SET, INT64_MAX - 1, 1, 0 };
  if (is_on_nfs(file)) file.call(SYS_fcntl, F_OFD_SETLK, &lock);
}

// A store on a full disk must open, and an earlier mark is overwritten in place.
void WriterLock::leave_mark() {
  if (is_on_nfs(file_)) file_.call(SYS_fcntl, F_SETFL, O_DIRECT);
  const uint64_t number = unique_number() | 1;
  const Mark mark{number, ~number};
  if (file_.write_at(&mark, sizeof mark, 0) == 0) mark_ = number;
}

bool WriterLock::is_lost() const {
  const uint64_t own = mark_;
  if (own == 0) return false;
  Mark found{};
  const long result = file_.call(SYS_pread64, &found, sizeof found, 0);
  const bool is_replaced = result == sizeof found && found.complement == ~found.number && found.number != own;
  // This process may have let go meanwhile, or locked a new file.
  return (is_replaced || result == -EIO || result == -ESTALE) && mark_ == own;
}

long WriterLock::lock_file() {
  os::File file;
  revalidate(directory_);
  long result = file.open_in(directory_, kName, O_RDWR | kOpenFlags);
  const bool makes = result == -ENOENT;
  if (makes) result = file.open_in(directory_, kName, O_RDWR | O_CREAT | O_EXCL | kOpenFlags, 0600);
  if (makes && result == 0) give_to_owner_of(directory_, file);
  if (result == 0) result = file.call(SYS_flock, LOCK_EX | LOCK_NB);
  if (result == -EEXIST || result == -ESTALE) return -ENOENT;
  if (result != 0) return result;
  revalidate(directory_);
  if (!leads_to(directory_, kName, file)) return -ENOENT;
  made_file_ = makes;
  mark_ = 0;
  result = replace(file_, file);
  if (result == 0) leave_mark();
  return result;
}

long WriterLock::try_take(const os::File& directory) {
  // A duplicate has no tap, so a simulated medium sees only the store's data.
  os::File own;
  long result = own.duplicate(directory);
  if (result == 0) result = own.call(SYS_flock, LOCK_EX | LOCK_NB);
  if (result == 0) result = replace(directory_, own);
  return result == 0 ? lock_file() : result;
}

long WriterLock::renew(const os::File& directory) {
  return leads_to(directory, kName, file_) ? 0 : try_take(directory);
}

void WriterLock::release() const {
  made_file_ = false;
  mark_ = 0;
  file_.call(SYS_flock, LOCK_UN);
  directory_.call(SYS_flock, LOCK_UN);
}

void WriterLock::close() {
  if (std::exchange(made_file_, false) && leads_to(directory_, kName, file_) && !is_lost())
    directory_.call(SYS_unlinkat, kName, 0);
  mark_ = 0;
  file_.close();
  directory_.close();
}

void WriterLock::fix_descriptors() const {
  directory_.fix();
  file_.fix();
}

bool WriterLock::is_pending(const os::File& directory) {
  os::File own;
  os::File file;
  if (own.duplicate(directory) != 0) return false;
  if (is_locked_against(own, LOCK_SH)) return true;
  revalidate(own);
  // An NFS client that has a file only for reading may answer for its locks without asking the server.
  const bool is_open = file.open_in(own, kName, O_RDWR | kOpenFlags) == 0 ||
                       file.open_in(own, kName, O_RDONLY | kOpenFlags) == 0;
  return is_open && is_locked_against(file, LOCK_SH);
}

}  // namespace nv::store
