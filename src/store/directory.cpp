#include "store/directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/checksum.h"

namespace nv::store {
namespace {

constexpr size_t kCopyOffsets[] = {0, kPageSize};

uint64_t checksum_of(const Superblock& superblock) {
  return checksum(std::as_bytes(std::span(&superblock, 1)).first(offsetof(Superblock, checksum)));
}

Superblock empty_superblock() {
  Superblock superblock{};
  superblock.magic = kMagic;
  superblock.version = kFormatVersion;
  superblock.base = kBase;
  // Blocks that another store once wrote must never pass for this one's log.
  superblock.generation = os::read_clock(CLOCK_REALTIME).count() * 0x9e3779b97f4a7c15 + os::sys(SYS_getpid);
  return superblock;
}

bool plausible(const Superblock& superblock) {
  for (size_t area = 0; area < kAreaCount; ++area) {
    const uint64_t size = superblock.area_sizes[area];
    if (size > kAreas[area].range.size() || size % kPageSize != 0) return false;
  }
  return superblock.base == kBase && superblock.phase <= Phase::kFinishing && superblock.held_file <= 1 &&
         superblock.head <= superblock.durable && superblock.head.bytes % sizeof(uint64_t) == 0;
}

}  // namespace

long make_directories(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  const size_t slash = path.rfind('/');
  const std::string_view parent =
      slash == std::string_view::npos ? "." : std::string_view(path.data(), slash + 1);
  long result = os::sys(SYS_mkdir, os::Text::of(path).c_str(), 0700);
  if (result == -ENOENT && slash != std::string_view::npos && slash != 0) {
    result = make_directories(parent);
    if (result == 0) result = os::sys(SYS_mkdir, os::Text::of(path).c_str(), 0700);
  }
  if (result != 0) return result == -EEXIST ? 0 : result;
  os::File holder;
  // A parent that we may write but not read cannot be synced by us.
  return holder.open(os::Text::of(parent).c_str(), O_RDONLY | O_DIRECTORY) == 0 ? holder.call(SYS_fsync) : 0;
}

bool Directory::open(const char* path, Access access, Duration wait, bool fresh, Error& error) {
  path_.clear();
  path_.add(path);
  access_ = access;
  long result = directory_.open(path, O_RDONLY | O_DIRECTORY);
  if (result == -ENOENT && access == Access::kCreate) {
    result = make_directories(path);
    if (os::failed(result))
      return error.set(result, "cannot create the store ", path, ": ", os::Errno{result});
    result = directory_.open(path, O_RDONLY | O_DIRECTORY);
  }
  if (result == -ENOTDIR) return error.set(result, path, " is not a store: ", os::Errno{result});
  if (os::failed(result)) return error.set(result, "cannot open the store ", path, ": ", os::Errno{result});
  if (access != Access::kRead && !lock(wait, error)) return false;

  result = superblock_file_.open_in(directory_, kSuperblockFile, access == Access::kRead ? O_RDONLY : O_RDWR);
  if (result == -ENOENT) {
    if (access == Access::kCreate && is_empty()) return create_superblock(error);
    return error.set(EINVAL, path, " is not a store: it has no superblock",
                     access == Access::kCreate ? ", and is not empty" : "");
  }
  if (!check(result, "open", kSuperblockFile, error)) return false;
  const bool readable = read_superblock(error);
  if (!fresh || (!readable && error.code != EIO)) return readable;
  return discard(error);
}

bool Directory::discard(Error& error) { return write_superblock(empty_superblock(), error); }

void Directory::close() {
  superblock_file_.close();
  directory_.close();
}

bool Directory::lock(Duration wait, Error& error) const {
  // Even with no wait, outlast a reader's has_writer().
  const Duration deadline = os::now() + std::max<Duration>(wait, 20ms);
  for (;;) {
    const long result = directory_.call(SYS_flock, LOCK_EX | LOCK_NB);
    if (result == 0) return true;
    if (result != -EWOULDBLOCK)
      return error.set(result, "cannot lock the store ", path_, ": ", os::Errno{result});
    if (os::now() >= deadline) return error.set(EBUSY, "the store ", path_, " is in use by another program");
    os::sleep_for(1ms);
  }
}

bool Directory::is_at(const char* path) const {
  struct stat ours {};
  struct stat theirs {};
  return directory_.call(SYS_fstat, &ours) == 0 && os::sys(SYS_stat, path, &theirs) == 0 &&
         ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

bool Directory::has_writer() const {
  const bool held = directory_.call(SYS_flock, LOCK_SH | LOCK_NB) == -EWOULDBLOCK;
  directory_.call(SYS_flock, LOCK_UN);
  return held;
}

bool Directory::is_empty() const {
  bool empty = true;
  const auto check_entry = [&](std::string_view name) {
    empty &= name == "." || name == ".." || name == "lost+found" || name == kNewSuperblockFile;
  };
  return directory_.for_each_entry(check_entry) == 0 && empty;
}

// The superblock comes first and whole, so that a crash leaves an empty directory or a store.
bool Directory::create_superblock(Error& error) {
  if (!open_file(kNewSuperblockFile, false, superblock_file_, error)) return false;
  if (!discard(error)) return false;
  long result = -EBADF;
  directory_.with_descriptor([&](int directory) {
    result = os::sys(SYS_renameat, directory, kNewSuperblockFile, directory, kSuperblockFile);
  });
  return check(result, "create", kSuperblockFile, error) && sync(error);
}

bool Directory::read_superblock(Error& error) {
  bool ours = false;
  bool found = false;
  for (const size_t offset : kCopyOffsets) {
    Superblock copy{};
    if (!check(superblock_file_.read_padded(&copy, sizeof copy, offset), "read", kSuperblockFile, error)) {
      return false;
    }
    if (copy.magic != kMagic) continue;
    ours = true;
    if (copy.version > kFormatVersion && !found) superblock_.version = copy.version;
    if (copy.version != kFormatVersion || copy.checksum != checksum_of(copy) || !plausible(copy)) continue;
    // The first copy is written first, so it is never the older one.
    if (!found) superblock_ = copy;
    found = true;
  }
  if (found) return true;
  if (!ours) return error.set(EINVAL, path_, " is not a store: its superblock is some other file");
  if (superblock_.version > kFormatVersion) {
    return error.set(ENOTSUP, "the store ", path_, " has the newer format ", superblock_.version,
                     "; this version reads format ", kFormatVersion);
  }
  return damaged(kSuperblockFile, error, "neither copy matches its checksum");
}

bool Directory::write_superblock(const Superblock& superblock, Error& error) {
  Superblock next = superblock;
  next.sequence = superblock_.sequence + 1;
  next.checksum = checksum_of(next);
  for (const size_t offset : kCopyOffsets) {
    if (!check(superblock_file_.write_at(&next, sizeof next, offset), "write", kSuperblockFile, error) ||
        !check(superblock_file_.sync(), "sync", kSuperblockFile, error)) {
      return false;
    }
  }
  superblock_ = next;
  return true;
}

bool Directory::open_file(const char* name, bool required, os::File& file, Error& error) const {
  const int flags = access_ == Access::kRead ? O_RDONLY : O_RDWR | (required ? 0 : O_CREAT);
  const long result = file.open_in(directory_, name, flags, 0600);
  if (result == -ENOENT && required) return damaged(name, error, "the file is missing");
  return (result == -ENOENT && access_ == Access::kRead) || check(result, "open", name, error);
}

bool Directory::sync(Error& error) const { return check(directory_.call(SYS_fsync), "sync", ".", error); }

bool Directory::check(long result, const char* action, const char* name, Error& error) const {
  return !os::failed(result) ||
         error.set(result, "cannot ", action, " ", path_, "/", name, ": ", os::Errno{result});
}

void Directory::remove() const {
  for (const Area& area : kAreas) {
    remove_file(area.file);
    remove_file(area.sums_file);
  }
  for (const char* name : {kHeldFiles[0], kHeldFiles[1], kLogFile, kSuperblockFile}) remove_file(name);
  os::sys(SYS_rmdir, path_.c_str());
}

}  // namespace nv::store
