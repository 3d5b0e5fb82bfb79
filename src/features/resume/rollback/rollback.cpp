// The records are taken back from the last to the first, so each finds its file under the name that it had
// then. A step is harmless to do again until the next has begun, so the third log says which has begun last.
#include "features/resume/rollback/rollback.h"

#include <linux/fs.h>

#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/rollback/unclaimed.h"
#include "features/resume/undo/changes.h"
#include "features/resume/undo/syncing.h"
#include "store/directory.h"

namespace nv::resume {
namespace {

bool exists(const os::Text& path) { return os::link_status_at(path.c_str()).st_mode != 0; }

long move_back(const os::Text& from, const os::Text& to) {
  if (exists(to)) return 0;
  long result = os::sys(SYS_rename, from.c_str(), to.c_str());
  // A temporary folder may have been emptied.
  if (result == -ENOENT && exists(from) && store::make_directories(parent_of(to.view()).view()) == 0)
    result = os::sys(SYS_rename, from.c_str(), to.c_str());
  if (result != -EXDEV) return result;
  const os::Text partial = os::Text::of(to, ".nvthreads");
  result = copy_file(from, partial);
  if (result == 0) result = os::sys(SYS_rename, partial.c_str(), to.c_str());
  if (result == 0) result = sync_path(parent_of(to.view()), SYS_fsync);
  if (result == 0) os::sys(SYS_unlink, from.c_str());
  return result;
}

long make_node(const os::Text& path, mode_t mode, dev_t device) {
  const long mask = os::sys(SYS_umask, 0);
  long result = S_ISDIR(mode) ? os::sys(SYS_mkdir, path.c_str(), mode & ALLPERMS)
                              : os::sys(SYS_mknod, path.c_str(), mode, device);
  os::sys(SYS_umask, mask);
  if (result == 0) result = os::sys(SYS_chmod, path.c_str(), mode & ALLPERMS);
  return result;
}

// The call that the record went before may not have been made.
long restore_name(const os::Text& path, const UndoRecord& record, uint64_t epoch) {
  switch (record.kind) {
    case Undo::kCreated: {
      const long result = os::sys(SYS_unlink, path.c_str());
      return result == -EISDIR ? os::sys(SYS_rmdir, path.c_str()) : result;
    }
    case Undo::kRemoved: return move_back(Stash{epoch, record.number}.path(), path);
    case Undo::kRemovedNew: return make_node(path, S_IFREG | 0600, 0);
    case Undo::kRemovedLink: return os::sys(SYS_symlink, os::Text::of(record.data).c_str(), path.c_str());
    case Undo::kRemovedNode: return make_node(path, record.number, record.data_as<dev_t>());
    default: return move_back(path, located(record.data));
  }
}

long restore_attribute(const os::Text& path, const UndoRecord& record) {
  switch (record.kind) {
    case Undo::kMode: return os::sys(SYS_chmod, path.c_str(), record.number);
    case Undo::kOwner:
      return os::sys(SYS_lchown, path.c_str(), record.number >> 32, record.number & UINT32_MAX);
    case Undo::kTimes: {
      const timespec times[] = {os::to_timespec(Duration(record.number)), os::to_timespec(record.time)};
      return os::sys(SYS_utimensat, AT_FDCWD, path.c_str(), &times[0], AT_SYMLINK_NOFOLLOW);
    }
    case Undo::kExtendedName: {
      std::string_view value = record.data;
      const char* name = os::take_until(value, '\0').data();
      return record.number == 1 ? os::sys(SYS_lsetxattr, path.c_str(), name, value.data(), value.size(), 0)
                                : os::sys(SYS_lremovexattr, path.c_str(), name);
    }
    default: return Opened(path, O_RDONLY | O_NONBLOCK).call(SYS_ioctl, FS_IOC_SETFLAGS, &record.number);
  }
}

// What the job may not set now, it cannot have changed; and it may make a time the present one, but no other.
bool is_harmless(long result, const UndoRecord& record) {
  if (record.changes_attributes() && (result == -EPERM || result == -ENODATA || result == -EOPNOTSUPP))
    return true;
  return result == 0 || result == -ENOENT || result == -EEXIST || result == -ENOTEMPTY;
}

}  // namespace

// The step that has begun last.
struct Rollback::Progress {
  explicit Progress(uint64_t commit) {
    UndoLog::Cursor cursor(UndoLog::of_rollback(), commit, true);
    bool has_any = false;
    while (cursor.next()) has_any = true;
    if (has_any) step = UndoLog::of_rollback().read(cursor.offset(), buffer);
    UndoLog::of_rollback().cut(cursor.next_offset());
  }

  bool has_begun() const { return step.kind == Undo::kStep; }
  std::strong_ordering compare(uint64_t epoch, size_t offset) const {
    return has_begun() ? std::pair(epoch, offset) <=> std::pair(step.serial, step.number)
                       : std::strong_ordering::less;
  }

  os::ScopedArray<char> buffer;
  UndoRecord step{Undo::kFiller};  // Its `serial` is an epoch, and its `number` an offset.
};

std::span<const size_t> Rollback::Epoch::history(uint64_t serial) const {
  const Part* first = std::ranges::lower_bound(parts, serial, {}, &Part::serial);
  const Part* end = std::ranges::upper_bound(parts, serial, {}, &Part::serial);
  return {&history_offsets[first - parts.begin()], static_cast<size_t>(end - first)};
}

Rollback::Rollback(const Job& saved)
    : epochs_{Epoch{saved.epoch + 1, {}, {}, {}}, Epoch{saved.epoch, {}, {}, {}}},
      circumstances_{saved.boot == job.boot, false,
                     undo_directory_inode() != saved.undo_inode || saved.root.view() != job.root.view(),
                     saved.lease} {
  UndoLog::open_all(false);
  find_unclaimed();
  read(epochs_[1]);
  read(epochs_[0]);
  // It is left from a rollback that has ended.
  if (epochs_[0].steps.empty() && epochs_[1].steps.empty()) UndoLog::of_rollback().cut(0);
}

void Rollback::read(Epoch& epoch) {
  UndoLog::Cursor cursor(epoch.log(), epoch.number, true);
  while (const std::optional<UndoRecord> record = cursor.next()) {
    circumstances_.has_spawned |= record->kind == Undo::kSpawned;
    if (record->kind == Undo::kLease) {
      circumstances_.lease = record->time;
      circumstances_.is_same_boot = record->number == job.boot;
    }
    if (record->kind == Undo::kShared) is_shared_[record->number] = true;
    if (record->kind == Undo::kGiven) treat(record->path, Treatment::kLeftAlone);
    if (record->kind == Undo::kCancelled) {
      size_t* first = std::ranges::lower_bound(epoch.steps, record->number);
      const size_t* end =
          std::copy(std::ranges::lower_bound(epoch.steps, record->serial), epoch.steps.end(), first);
      epoch.steps.resize(end - epoch.steps.begin());
    }
    if (record->begins_history() || (record->kind >= Undo::kBytes && record->kind <= Undo::kRecorded))
      epoch.parts.push_back({record->serial, cursor.offset()});
    if (record->kind >= Undo::kUnseen) epoch.steps.push_back(cursor.offset());
  }
  epoch.log().cut(cursor.next_offset());
  os::ScopedArray<char> buffer;
  for (const size_t offset : epoch.steps) note_change(epoch.log().read(offset, buffer), epoch.number);
}

void Rollback::note_change(const UndoRecord& record, uint64_t epoch) {
  if (epoch == epochs_[1].number && !record.changes_attributes()) is_covered_[sum_of(record.path)] = true;
  if (record.changes_attributes() && record.kind != Undo::kTimes) return;
  Change& known = changes_[sum_of(record.path)];
  known = std::max(known, record.changes_names() ? kName : kContents);
  if (record.kind == Undo::kRenamed) changes_[sum_of(record.data)] = kName;
}

Rollback::Change Rollback::change_of(std::string_view path) const {
  Change change = kNone;
  for_itself_and_parents(path, [&](std::string_view name) {
    if (const Change* found = changes_.find(sum_of(name))) change = std::max(change, *found);
  });
  return change;
}

void Rollback::note_linked(std::string_view path) { changes_[sum_of(path)] = kName; }

void Rollback::treat(std::string_view path, Treatment treatment) { treatments_[sum_of(path)] = treatment; }

Treatment Rollback::treatment_of(std::string_view path) const {
  const Treatment* found = treatments_.find(sum_of(path));
  return found != nullptr ? *found : Treatment::kUsual;
}

// The record is among the first of its epoch, so if it is lost, all that is known of the file is too.
void Rollback::add_output(std::string_view path, size_t size, Duration modified, bool is_exclusive,
                          bool is_at_rest) {
  if (std::exchange(is_covered_[sum_of(path)], true)) return;
  Epoch& epoch = epochs_[1];
  const uint64_t serial = UINT64_MAX - epoch.log().size();
  const UndoRecord record{Undo::kContents, path, size, {}, modified, serial, is_exclusive};
  epoch.steps.push_back(epoch.log().append(record, epoch.number));
  epoch.parts.push_back({record.serial, epoch.steps.back()});
  if (is_at_rest)
    epoch.parts.push_back(
        {serial, epoch.log().append({Undo::kRecorded, {}, 0, {}, {}, serial}, epoch.number)});
  note_change(record, epoch.number);
}

void Rollback::sort_histories() {
  for (Epoch& epoch : epochs_) {
    std::ranges::sort(epoch.parts, {}, [](const Part& part) { return std::pair(part.serial, part.offset); });
    epoch.history_offsets.clear();
    for (const Part& part : epoch.parts) epoch.history_offsets.push_back(part.offset);
  }
}

// Several jobs may publish their results by renaming them to one name.
void Rollback::check_renamed(const UndoRecord& record) const {
  const os::Text path = located(record);
  const struct stat status = os::link_status_at(path.c_str());
  if (!circumstances_.is_copy && S_ISREG(status.st_mode) && status.st_ino != record.number &&
      !exists(located(record.data)) &&
      (circumstances_.is_same_boot || !circumstances_.is_within_lease(status)))
    refuse("another program has replaced ", path, " since the job did. Move it away to go on");
}

// Only the last step for a file, or a name, finds it as it was left.
void Rollback::check() {
  sort_histories();
  if (Progress(job.epoch).has_begun()) return;
  os::HashMap<bool> has_later_step;
  os::ScopedArray<char> buffer;
  os::ScopedArray<char> moved;
  for (const Epoch& epoch : epochs_) {
    for (size_t index = epoch.steps.size(); index-- > 0; moved.clear()) {
      const UndoRecord record = epoch.log().read(epoch.steps[index], buffer);
      if (treatment_of(record.path) == Treatment::kLeftAlone && !record.changes_names()) continue;
      if (record.kind == Undo::kUnseen)
        refuse("its later change to ", located(record), " cannot be taken back: ", record.data);
      bool is_last = true;
      for_itself_and_parents(record.path, [&](std::string_view name) {
        is_last &= has_later_step.find(sum_of(name)) == nullptr;
      });
      is_last &= treatment_of(record.path) != Treatment::kUnchecked;
      if (record.kind == Undo::kRenamed && is_last) check_renamed(record);
      if (record.changes_names() || record.kind == Undo::kTimes) has_later_step[sum_of(record.path)] = true;
      if (record.kind == Undo::kRenamed) has_later_step[sum_of(record.data)] = true;
      struct stat status {};
      if (!record.begins_history() || os::sys(SYS_lstat, located(record).c_str(), &status) != 0) continue;
      if (!std::exchange(has_later_step[status.st_ino << 1], true) && is_last && status.st_nlink == 1) {
        History(epoch.log(), epoch.history(record.serial))
            .judge(circumstances_, treatment_of(record.path), moved);
      }
    }
  }
}

void Rollback::take_back(const Epoch& epoch, size_t offset, const Progress& progress) const {
  os::ScopedArray<char> buffer;
  const UndoRecord record = epoch.log().read(offset, buffer);
  if (record.kind == Undo::kUnseen ||
      (record.begins_history() && treatment_of(record.path) == Treatment::kLeftAlone))
    return;
  const bool has_begun = std::is_eq(progress.compare(epoch.number, offset));
  const auto begin = [&](std::string_view data) {
    if (has_begun) return;
    UndoLog::of_rollback().append({Undo::kStep, {}, offset, data, {}, epoch.number}, job.epoch);
    UndoLog::of_rollback().sync();
  };
  const os::Text path = located(record);
  long result = 0;
  if (record.begins_history()) {
    const History history(epoch.log(), epoch.history(record.serial));
    os::ScopedArray<char> plan(sizeof(Verdict));
    UndoRecord step = progress.step;
    if (!has_begun) {
      // A power failure must not change what the verdict has gone by.
      sync_path(path, SYS_fsync);
      os::ScopedArray<char> moved;
      Verdict verdict = history.judge(circumstances_, treatment_of(record.path), moved);
      if (verdict.kind == Verdict::kLeave) return;
      if (const long prepared = history.prepare(verdict, moved); prepared != 0)
        refuse("its later changes to ", path, " cannot be taken back: ", os::Errno{prepared});
      plan.resize(sizeof verdict + moved.size());
      std::ranges::copy(moved, std::ranges::copy(bytes_of(verdict), plan.begin()).out);
      step.data = {plan.begin(), plan.size()};
    }
    begin(step.data);
    result =
        history.take_back(step.data_as<Verdict>(), {step.data.begin() + sizeof(Verdict), step.data.end()});
    if (result == -ENOENT) sync_path(parent_of(path.view()), SYS_fsync);
  } else {
    begin({});
    result =
        record.changes_names() ? restore_name(path, record, epoch.number) : restore_attribute(path, record);
    sync_path(path, SYS_fsync);
    if (record.changes_names()) sync_path(parent_of(path.view()), SYS_fsync);
    if (record.kind == Undo::kRenamed) sync_path(parent_of(located(record.data).view()), SYS_fsync);
  }
  if (!is_harmless(result, record))
    refuse("its later changes to ", path, " cannot be taken back: ", os::Errno{result});
}

void Rollback::run() {
  // It would not follow, and the job makes a new one.
  drop_mirror();
  // What a killed run has left may be in the page cache only.
  for (const Epoch& epoch : epochs_) epoch.log().sync();
  const Progress progress(job.epoch);
  UndoLog::of_rollback().sync();
  for (const Epoch& epoch : epochs_) {
    for (size_t index = epoch.steps.size(); index-- > 0;) {
      if (std::is_lteq(progress.compare(epoch.number, epoch.steps[index])))
        take_back(epoch, epoch.steps[index], progress);
    }
  }
  // No step is left to do again once one of the logs has gone.
  UndoLog::of_rollback().append({Undo::kStep}, job.epoch);
  UndoLog::of_rollback().sync();
}

void Rollback::finish() const {
  for (UndoLog* log : {&epochs_[0].log(), &epochs_[1].log(), &UndoLog::of_rollback()}) {
    log->cut(0);
    log->sync();
  }
  UndoLog::close_all();
  UndoLog::open_all(true);
  sync_undo_directory();
}

}  // namespace nv::resume
