#include "resume/changes.h"

#include <climits>

#include "os/futex.h"
#include "resume/aside.h"
#include "resume/inputs.h"
#include "resume/job.h"
#include "resume/paths.h"
#include "resume/undo_log.h"

namespace nv::resume {
namespace {

constexpr size_t kBlockSize = 64 * kKiB;

// Both tables are caches. What falls out of them is logged again, and the earlier record wins.
struct ChangedFile {
  dev_t device;
  ino_t inode;
  uint64_t epoch;
  uint64_t serial;
  size_t kept_size;  // The bytes before this were there at the snapshot.
  bool is_new;
  bool is_sought;  // Its name is gone, and `stash` has been looked for.
  Stash stash;
};

struct KeptBlock {
  uint64_t serial;
  size_t offset;
};

constinit os::Lock changes_lock;
constinit std::array<ChangedFile, 1024> changed_files{};
constinit std::array<KeptBlock, 16384> kept_blocks{};

ChangedFile& place_of(dev_t device, ino_t inode) {
  return changed_files[(inode + device * 31) % changed_files.size()];
}

ChangedFile* find_changed(dev_t device, ino_t inode) {
  ChangedFile& file = place_of(device, inode);
  return file.device == device && file.inode == inode && file.epoch == job.epoch ? &file : nullptr;
}

ChangedFile& enter_changed(const struct stat& status) {
  return place_of(status.st_dev, status.st_ino) = {
             status.st_dev, status.st_ino, job.epoch, ++job.serials, static_cast<size_t>(status.st_size),
             false,         false,         {}};
}

void log_undo(const UndoRecord& record) { UndoLog::of(job.epoch).append(record, job.epoch); }
void sync_undo() { UndoLog::of(job.epoch).sync(); }

os::Text name_in_log(const ChangedFile& file, const os::Text& path) {
  return file.is_sought ? file.stash.name() : portable(path.view());
}

void log_size(const os::Text& name, const struct stat& status) {
  log_undo(
      {Undo::kSize, name.view(), static_cast<uint64_t>(status.st_size), {}, os::to_duration(status.st_mtim)});
}

void warn_of_lasting_change(const os::Text& path, long error) {
  os::warn("cannot keep a copy of ", path, " (", os::Errno{error},
           "), so resuming will not take this change back");
}

// Returns whether it logged anything.
bool log_blocks(const ChangedFile& file, const os::Text& path, ByteRange range) {
  range = {align_down(range.begin, kBlockSize), std::min(range.end, file.kept_size)};
  const auto entry_for = [&](size_t offset) -> KeptBlock& {
    return kept_blocks[(offset / kBlockSize + file.serial * 1021) % kept_blocks.size()];
  };
  const auto is_kept = [&](size_t offset) {
    return entry_for(offset).serial == file.serial && entry_for(offset).offset == offset;
  };
  while (!range.empty() && is_kept(range.begin)) range.begin += kBlockSize;
  if (range.empty()) return false;
  const os::Text name = name_in_log(file, path);
  aside(Copies::kKept, [&] {
    const Opened source(file.is_sought ? file.stash.path() : path, O_RDONLY);
    const os::ScopedArray<char> block(kBlockSize);
    for (size_t offset = range.begin; offset < range.end; offset += kBlockSize) {
      if (is_kept(offset)) continue;
      entry_for(offset) = {file.serial, offset};
      const long count =
          source.call(SYS_pread64, block.begin(), std::min(kBlockSize, file.kept_size - offset), offset);
      // A stash goes once no commit needs it.
      if (count == -ENOENT && file.is_sought) return;
      if (os::failed(count)) return warn_of_lasting_change(path, count);
      log_undo({Undo::kBytes, name.view(), offset, {block.begin(), static_cast<size_t>(count)}});
    }
  });
  return true;
}

// A second name costs nothing, but needs the same file system.
void stash(const os::Text& path, const struct stat& status) {
  const ChangedFile* known = find_changed(status.st_dev, status.st_ino);
  if (known != nullptr && known->is_new) return log_undo({Undo::kRemovedNew, portable(path.view()).view()});
  const uint64_t number = ++job.serials;
  const os::Text kept = Stash{job.epoch, number}.path();
  long result = 0;
  aside(Copies::kKept, [&] {
    os::sys(SYS_unlink, kept.c_str());
    if (os::sys(SYS_link, path.c_str(), kept.c_str()) != 0) result = copy_file(path, kept);
    if (result == 0) result = Opened(parent_of(kept.view()), O_RDONLY).call(SYS_fsync);
  });
  if (result == -EACCES) return warn_of_lasting_change(path, result);
  if (result != 0)
    os::fatal("cannot keep a copy of ", path, " in ", settings->store, ": ", os::Errno{result});
  log_undo({Undo::kRemoved, portable(path.view()).view(), number});
}

void log_removal(const os::Text& path) {
  struct stat status {};
  if (os::sys(SYS_lstat, path.c_str(), &status) != 0) return;
  if (S_ISREG(status.st_mode)) {
    disown_input(path);
    stash(path, status);
  } else if (S_ISDIR(status.st_mode)) {
    log_undo({Undo::kRemovedDirectory, portable(path.view()).view(), status.st_mode & ALLPERMS});
  } else if (char target[PATH_MAX] = {};
             os::sys(SYS_readlink, path.c_str(), &target[0], sizeof target - 1) > 0) {
    log_undo({Undo::kRemovedLink, portable(path.view()).view(), 0, &target[0]});
  }
}

}  // namespace

void before_creating(const os::Text& path) {
  disown_input(path);
  const os::Locked locked(changes_lock);
  log_undo({Undo::kCreated, portable(path.view()).view()});
  sync_undo();
}

void before_removing(const os::Text& path) {
  const os::Locked locked(changes_lock);
  log_removal(path);
  sync_undo();
}

void before_renaming(const os::Text& from, const os::Text& to) {
  disown_input(from);
  disown_input(to);
  if (struct stat status{}; os::sys(SYS_lstat, from.c_str(), &status) == 0 && !S_ISREG(status.st_mode))
    job.has_moved_directory = true;
  const os::Locked locked(changes_lock);
  log_removal(to);
  log_undo({Undo::kRenamed, portable(to.view()).view(), 0, portable(from.view()).view()});
  sync_undo();
}

void before_writing(const os::Text& path, const struct stat& status, ByteRange range) {
  const os::Locked locked(changes_lock);
  ChangedFile* file = find_changed(status.st_dev, status.st_ino);
  const bool is_first = file == nullptr;
  if (is_first) file = &enter_changed(status);
  const bool has_name = is_named(path, status);
  // A file without a name is saved with the memory. But it may be the very file that was kept when its name
  // went.
  if (!has_name && !std::exchange(file->is_sought, true)) {
    if (status.st_nlink != 0) file->stash = Stash::find(status);
    if (file->stash.number == 0) file->kept_size = 0;
  }
  if (is_first && has_name) disown_input(path);
  const bool logs_size = is_first && (has_name || file->stash.number != 0);
  if (logs_size) log_size(name_in_log(*file, path), status);
  if (log_blocks(*file, path, range) || logs_size) sync_undo();
}

void note_created(const struct stat& status) {
  const os::Locked locked(changes_lock);
  ChangedFile& file = enter_changed(status);
  file.is_new = true;
}

bool may_write_freely(dev_t device, ino_t inode, size_t offset) {
  const os::Locked locked(changes_lock);
  const ChangedFile* file = find_changed(device, inode);
  return file != nullptr && offset >= file->kept_size;
}

void before_spawning() {
  const os::Locked locked(changes_lock);
  if (job.has_spawned) return;
  log_undo({Undo::kSpawned, {}});
  sync_undo();
  job.has_spawned = true;
}

void cover_output(const os::Text& path, const struct stat& status, bool is_read) {
  if (is_read) return log_undo({Undo::kOpen, portable(path.view()).view()});
  if (find_changed(status.st_dev, status.st_ino) != nullptr) return;
  enter_changed(status);
  log_size(portable(path.view()), status);
}

void forget_changed_files() {
  for (ChangedFile& file : changed_files) {
    if (file.epoch != 0) file = {};
  }
}

long copy_file(const os::Text& from, const os::Text& to) {
  const Opened source(from, O_RDONLY);
  struct stat status {};
  long result = source.call(SYS_fstat, &status);
  if (result != 0) return result;
  const Opened copy(to, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  while ((result = copy.call(SYS_sendfile, source.number(), nullptr, kGiB)) > 0) {
  }
  const timespec times[] = {status.st_atim, status.st_mtim};
  copy.call(SYS_fchmod, status.st_mode & ACCESSPERMS);
  copy.call(SYS_utimensat, nullptr, &times[0], 0);
  return result != 0 ? result : copy.call(SYS_fsync);
}

}  // namespace nv::resume
