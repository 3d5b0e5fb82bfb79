#include "features/resume/undo/syncing.h"

#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/undo/aside.h"
#include "features/resume/undo/undo_log.h"
#include "os/futex.h"
#include "os/hash_map.h"

namespace nv::resume {
namespace {

struct Syncing {
  // The job's end may come while the committer syncs, and only one of them would be told of an error.
  os::Lock lock;
  std::atomic<bool> has_failed{false};
};
NV_SHARED_STATE(Syncing, syncing, /*fork=*/os::kKept, /*resume=*/os::kKept);

// The job may be amending them, so they are not verified.
template <class Visit>
void for_each_record(uint64_t epoch, Visit visit) {
  UndoLog::Cursor cursor(UndoLog::of(epoch), epoch, false);
  while (const std::optional<UndoRecord> record = cursor.next()) visit(*record);
}

// Paths, each once, with how to sync them.
class SyncList {
 public:
  void add(const os::Text& path, long call) {
    if (std::exchange(listed_[sum_of(path.view()) + call], true)) return;
    entries_.push_back({call, bytes_.size()});
    add_path(bytes_, path.view());
  }
  bool empty() const { return entries_.empty(); }

  // Returns 0, or an error and the path that it is about.
  long sync(os::Text& path) const {
    for (const Entry& entry : entries_) {
      path = os::Text::of(&bytes_[entry.offset]);
      if (const long result = sync_path(path, entry.call); result != 0) return result;
    }
    return 0;
  }

 private:
  struct Entry {
    long call;
    size_t offset;
  };

  os::HashMap<bool> listed_;
  os::ScopedArray<Entry> entries_;
  os::ScopedArray<char> bytes_;
};

// They may have only just been made or emptied, and no record says so.
void add_given_outputs(SyncList& list) {
  const auto add = [&](const os::Text& path) {
    list.add(path, SYS_fsync);
    list.add(parent_of(path.view()), SYS_fsync);
  };
  for (const Given& given : job.inherited) {
    if (given.kind == Given::kFile && given.writes) add(located(given.path.view()));
  }
  if (!options.output.empty()) add(resolved(AT_FDCWD, options.output, true));
}

bool sync_list(const SyncList& list) {
  long result = 0;
  os::Text path;
  if (!list.empty()) aside(Copies::kDropped, [&] { result = list.sync(path); });
  if (result == 0) return true;
  syncing.has_failed = true;
  block_aloud(os::Text::of("cannot sync ", path, ": ", os::Errno{result}));
  return false;
}

}  // namespace

long sync_path(const os::Text& path, long call) {
  struct stat status {};
  if (os::sys(SYS_lstat, path.c_str(), &status) != 0) return 0;
  const bool can_be_opened = S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
  const Opened readable(can_be_opened ? path : parent_of(path.view()), O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  const Opened writable(readable.number() == -EACCES ? Opened(path, O_WRONLY).release() : -EBADF);
  const Opened& file = readable.is_open() ? readable : writable;
  if (readable.number() == -EACCES && !file.is_open()) return os::sys(SYS_sync);
  if (!file.is_open())
    return readable.number() == -EIO || readable.number() == -ENOMEM ? readable.number() : 0;
  const long result = file.call(call);
  return result == -EINVAL ? 0 : result;
}

void sync_now(const os::Text& path, long call) {
  SyncList list;
  list.add(path, call);
  sync_list(list);
}

bool sync_changes(uint64_t epoch) {
  const os::Locked locked(syncing.lock);
  if (syncing.has_failed) return false;
  SyncList files;
  if (!job.has_synced_inherited) add_given_outputs(files);
  for_each_record(epoch, [&](const UndoRecord& record) {
    if (record.path.empty()) return;
    const os::Text path = located(record);
    if (record.kind <= Undo::kCreated || record.changes_attributes()) files.add(path, SYS_fsync);
    if (record.changes_names()) files.add(parent_of(path.view()), SYS_fsync);
    if (record.kind == Undo::kRenamed) files.add(parent_of(located(record.data).view()), SYS_fsync);
  });
  if (!sync_list(files)) return false;
  job.has_synced_inherited = true;
  // A file that has lost its name, even just now, cannot be found by it.
  SyncList file_systems;
  for (const uint64_t each : {epoch, epoch + 1}) {
    for_each_record(each, [&](const UndoRecord& record) {
      if (record.kind != Undo::kRenamed && record.kind != Undo::kRemoved && record.kind != Undo::kRemovedNode)
        return;
      os::Text directory = parent_of(located(record).view());
      while (os::sys(SYS_access, directory.c_str(), F_OK) == -ENOENT) directory = parent_of(directory.view());
      file_systems.add(directory, SYS_syncfs);
    });
  }
  return sync_list(file_systems);
}

void retire_changes(uint64_t epoch) {
  const os::Locked locked(syncing.lock);
  os::ScopedArray<Stash> stashes;
  for_each_record(epoch, [&](const UndoRecord& record) {
    if (record.kind == Undo::kRemoved && job.keep == 1) stashes.push_back({epoch, record.number});
  });
  if (!stashes.empty()) aside(Copies::kDropped, [&] { std::ranges::for_each(stashes, &Stash::discard); });
  UndoLog::of(epoch).cut(0);
}

}  // namespace nv::resume
