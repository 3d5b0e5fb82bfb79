#include "resume/rollback.h"

#include "resume/aside.h"
#include "resume/changes.h"
#include "resume/job.h"
#include "resume/paths.h"
#include "resume/undo_log.h"

namespace nv::resume {
namespace {

template <class Visit>
void for_each_record(uint64_t epoch, Visit visit) {
  os::ScopedArray<size_t> offsets;
  os::ScopedArray<char> buffer;
  UndoLog::of(epoch).find_records(epoch, offsets);
  for (const size_t offset : offsets) visit(UndoLog::of(epoch).read(offset, buffer, true));
}

// Paths, each once, with how to sync them.
class SyncList {
 public:
  void add(const os::Text& path, long call) {
    if (std::exchange(listed_[sum_of(path.view()) + call], true)) return;
    entries_.push_back({call, bytes_.size()});
    bytes_.resize(bytes_.size() + path.view().size() + 1);
    std::memcpy(&bytes_[entries_.back().offset], path.c_str(), path.view().size() + 1);
  }
  bool empty() const { return entries_.empty(); }

  // Returns 0, or an error and the path that it is about.
  long sync(os::Text& path) const {
    for (const Entry& entry : entries_) {
      path = os::Text::of(&bytes_[entry.offset]);
      const Opened readable(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
      const Opened writable(readable.number() == -EACCES ? Opened(path, O_WRONLY).release() : -EBADF);
      const Opened& file = readable.is_open() ? readable : writable;
      if (const long result = file.call(entry.call); file.is_open() && result != 0 && result != -EINVAL)
        return result;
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

bool sync_list(const SyncList& list) {
  long result = 0;
  os::Text path;
  if (!list.empty()) aside(Copies::kDropped, [&] { result = list.sync(path); });
  if (result != 0) block(os::Text::of("cannot sync ", path, ": ", os::Errno{result}));
  return result == 0;
}

bool exists(const os::Text& path) {
  struct stat status {};
  return os::sys(SYS_lstat, path.c_str(), &status) == 0;
}

// A file that is too short stays so: filling it with zeros would hide that.
long restore_size(const os::Text& path, const UndoRecord& record) {
  struct stat status {};
  if (const long result = os::sys(SYS_stat, path.c_str(), &status); result != 0) return result;
  if (status.st_size < static_cast<off_t>(record.number) ||
      (status.st_size == static_cast<off_t>(record.number) &&
       os::to_duration(status.st_mtim) == record.modified))
    return 0;
  const Opened file(open_own_file(path, O_WRONLY));
  if (const long result = file.call(SYS_ftruncate, record.number); result != 0) return result;
  const timespec times[] = {{0, UTIME_OMIT}, os::to_timespec(record.modified)};
  file.call(SYS_utimensat, nullptr, &times[0], 0);
  return file.call(SYS_fsync);
}

long restore_bytes(const os::Text& path, const UndoRecord& record, bool syncs) {
  const Opened file(open_own_file(path, O_WRONLY));
  if (!file.is_open()) return file.number();
  const long result = write_whole(file.number(), std::as_bytes(std::span(record.data)), record.number);
  return result != 0 || !syncs ? result : file.call(SYS_fdatasync);
}

long move_back(const os::Text& from, const os::Text& to) {
  if (exists(to)) return 0;
  const long moved = os::sys(SYS_rename, from.c_str(), to.c_str());
  if (moved != -EXDEV) return moved;
  const os::Text partial = os::Text::of(to, ".nvthreads");
  const long copied = copy_file(from, partial);
  return copied != 0 ? copied : os::sys(SYS_rename, partial.c_str(), to.c_str());
}

// The call that the record went before may not have been made, or may have failed.
long restore_name(const os::Text& path, const UndoRecord& record, uint64_t epoch) {
  switch (record.kind) {
    case Undo::kCreated: {
      const long result = os::sys(SYS_unlink, path.c_str());
      return result == -EISDIR ? os::sys(SYS_rmdir, path.c_str()) : result;
    }
    case Undo::kRemoved: return move_back(Stash{epoch, record.number}.path(), path);
    case Undo::kRemovedNew: return os::sys(SYS_mknod, path.c_str(), S_IFREG | 0600, 0);
    case Undo::kRemovedLink: return os::sys(SYS_symlink, os::Text::of(record.data).c_str(), path.c_str());
    case Undo::kRemovedDirectory: return os::sys(SYS_mkdir, path.c_str(), record.number);
    default: return move_back(path, located(record.data));
  }
}

// Doing a record again is harmless until an earlier one has changed a name, so the later ones go before that.
void roll_back_epoch(uint64_t epoch) {
  UndoLog& log = UndoLog::of(epoch);
  os::ScopedArray<size_t> offsets;
  os::ScopedArray<char> buffer;
  os::ScopedArray<char> other_buffer;
  log.find_records(epoch, offsets);
  for (size_t index = offsets.size(); index-- > 0;) {
    const UndoRecord record = log.read(offsets[index], buffer, true);
    const os::Text path = located(record);
    long result = 0;
    if (record.changes_names()) {
      if (index + 1 < offsets.size()) log.cut(offsets[index + 1]), log.sync();
      result = restore_name(path, record, epoch);
      Opened(parent_of(path.view()), O_RDONLY).call(SYS_fsync);
    } else if (record.kind == Undo::kSize) {
      result = restore_size(path, record);
    } else if (record.kind == Undo::kBytes) {
      const UndoRecord next = log.read(offsets[std::max<size_t>(index, 1) - 1], other_buffer, false);
      result =
          restore_bytes(path, record, index == 0 || next.kind != Undo::kBytes || next.path != record.path);
    }
    if (result != 0 && result != -ENOENT && result != -EEXIST && result != -ENOTEMPTY)
      refuse("its later changes to ", path, " cannot be taken back: ", os::Errno{result});
  }
  log.cut(0);
  log.sync();
}

}  // namespace

bool sync_changes(uint64_t epoch) {
  SyncList files;
  for_each_record(epoch, [&](const UndoRecord& record) {
    const os::Text path = located(record);
    if (record.kind != Undo::kSpawned && record.kind <= Undo::kCreated) files.add(path, SYS_fsync);
    if (record.changes_names()) files.add(parent_of(path.view()), SYS_fsync);
  });
  if (!sync_list(files)) return false;
  // A file that has lost its name, even just now, cannot be found by it.
  SyncList file_systems;
  for (const uint64_t each : {epoch, epoch + 1}) {
    for_each_record(each, [&](const UndoRecord& record) {
      if (record.kind == Undo::kRenamed || record.kind == Undo::kRemoved)
        file_systems.add(parent_of(located(record).view()), SYS_syncfs);
    });
  }
  return sync_list(file_systems);
}

void retire_changes(uint64_t epoch) {
  for_each_record(epoch, [&](const UndoRecord& record) {
    if (record.kind == Undo::kRemoved) os::sys(SYS_unlink, Stash{epoch, record.number}.path().c_str());
  });
  UndoLog::of(epoch).cut(0);
}

LaterChanges::LaterChanges(uint64_t epoch) {
  const auto note = [&](std::string_view path, Kind kind) {
    Kind& known = kinds_[sum_of(path)];
    known = std::max(known, kind);
  };
  for (const uint64_t each : {epoch, epoch + 1}) {
    for_each_record(each, [&](const UndoRecord& record) {
      has_spawned_ |= record.kind == Undo::kSpawned;
      if (record.kind >= Undo::kSize) note(record.path, record.changes_names() ? kName : kContents);
      if (record.kind == Undo::kRenamed) note(record.data, kName);
    });
  }
}

LaterChanges::Kind LaterChanges::of(std::string_view path) const {
  Kind kind = kNone;
  for (; !path.empty();
       path.remove_suffix(path.size() - (path.find('/') == std::string_view::npos ? 0 : path.rfind('/')))) {
    if (const Kind* found = kinds_.find(sum_of(path))) kind = std::max(kind, *found);
  }
  return kind;
}

void roll_back(uint64_t epoch) {
  roll_back_epoch(epoch + 1);
  roll_back_epoch(epoch);
}

}  // namespace nv::resume
