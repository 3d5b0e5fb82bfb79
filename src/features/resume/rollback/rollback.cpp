// The records are taken back from the last to the first, so each finds its file under the name that it had
// then. A step is harmless to do again until the next has begun, so the third log says which has begun last.
#include "features/resume/rollback/rollback.h"

#include <linux/fs.h>

#include "features/resume/job.h"
#include "features/resume/kept/going_back.h"
#include "features/resume/kept/kept_record.h"
#include "features/resume/paths.h"
#include "features/resume/rollback/unclaimed.h"
#include "features/resume/undo/changes.h"
#include "features/resume/undo/syncing.h"
#include "store/directory.h"

namespace nv::resume {
namespace {

// The epoch has ended in a commit, so its files were synced, and its log is complete.
bool is_closed(uint64_t epoch) { return epoch < job.durable_epoch; }

const UndoLog& log_of(uint64_t epoch) {
  const UndoLog* log = is_closed(epoch) ? UndoLog::of_kept(epoch) : &UndoLog::of(epoch);
  if (log == nullptr) refuse("it cannot read ", kept_path(settings->store.view(), epoch, kLogEnding));
  return *log;
}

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
  Progress() {
    UndoLog::Cursor cursor(UndoLog::of_rollback(), job.durable_epoch, true);
    bool has_any = false;
    while (cursor.next()) has_any = true;
    if (has_any) step = UndoLog::of_rollback().read(cursor.offset(), buffer);
    UndoLog::of_rollback().cut(cursor.next_offset());
  }

  bool has_begun() const { return step.kind == Undo::kStep; }
  std::strong_ordering compare(Place place) const {
    return has_begun() ? place <=> Place{step.serial, step.number} : std::strong_ordering::less;
  }

  os::ScopedArray<char> buffer;
  UndoRecord step{Undo::kFiller};  // Its `serial` is an epoch, and its `number` an offset.
};

Rollback::Rollback(const Job& saved)
    : circumstances_{saved.boot == job.boot, false,
                     undo_directory_inode() != saved.undo_inode || saved.root.view() != job.root.view(),
                     goes_back() ? saved.committed_at : 0ns},
      latest_lease_(saved.lease) {
  Rehearsal::remove_copies();
  UndoLog::open_all(false);
  find_unclaimed();
  for (uint64_t epoch = job.epoch; is_closed(epoch); ++epoch) read_kept(epoch);
  const size_t closed_steps = steps_.size();
  for (const uint64_t epoch : {job.durable_epoch.load(), job.durable_epoch + 1})
    UndoLog::of(epoch).cut(read(UndoLog::of(epoch), epoch));
  circumstances_.lease = std::max(circumstances_.lease, latest_lease_);
  os::ScopedArray<char> buffer;
  for (const Place step : steps_) note_change(log_of(step.epoch).read(step.offset, buffer), step.epoch);
  // It is left from a rollback that has ended.
  if (steps_.size() == closed_steps && !has_begun_going_back()) UndoLog::of_rollback().cut(0);
}

// A run that was interrupted after its last step may have removed the log.
void Rollback::read_kept(uint64_t epoch) {
  if (UndoLog::of_kept(epoch) == nullptr && has_begun_going_back()) return;
  if (read(log_of(epoch), epoch) != log_of(epoch).size())
    refuse(kept_path(settings->store.view(), epoch, kLogEnding), " is damaged");
}

// Returns where the sound records end.
size_t Rollback::read(const UndoLog& log, uint64_t epoch) {
  UndoLog::Cursor cursor(log, epoch, true);
  while (const std::optional<UndoRecord> record = cursor.next()) {
    note_circumstances(*record, epoch);
    if (record->kind == Undo::kGiven) treat(record->path, Treatment::kLeftAlone);
    if (record->kind == Undo::kCancelled) {
      Place* first = std::ranges::lower_bound(steps_, Place{epoch, record->number});
      const Place* end =
          std::copy(std::ranges::lower_bound(steps_, Place{epoch, record->serial}), steps_.end(), first);
      steps_.resize(end - steps_.begin());
    }
    if (record->begins_history() || (record->kind >= Undo::kBytes && record->kind <= Undo::kRecorded))
      parts_.push_back({epoch, record->serial, cursor.offset()});
    if (record->kind >= Undo::kUnseen) steps_.push_back({epoch, cursor.offset()});
  }
  return cursor.next_offset();
}

// An earlier epoch finds a file with the time that any later one, or a resume, has left it.
void Rollback::note_circumstances(const UndoRecord& record, uint64_t epoch) {
  if (record.kind == Undo::kSpawned) {
    circumstances_.has_spawned = true;
    last_spawning_epoch_ = epoch;
  }
  if (record.kind == Undo::kShared) {
    is_shared_[record.number] = true;
    last_sharing_epoch_ = epoch;
  }
  // A stop's snapshot ends the lease only if it has been committed.
  const bool is_of_lost_snapshot = record.serial != 0 && epoch > job.durable_epoch;
  if (record.kind != Undo::kLease || is_of_lost_snapshot) return;
  latest_lease_ = record.time;
  circumstances_.is_same_boot = record.number == job.boot;
  if (goes_back()) {
    circumstances_.lease = std::max(
        {circumstances_.lease, Duration(record.serial), record.time == os::kForever ? 0ns : record.time});
  }
}

Circumstances Rollback::circumstances_of(uint64_t epoch) const {
  if (is_closed(epoch))
    return {true, last_spawning_epoch_ >= epoch, circumstances_.is_copy, circumstances_.lease,
            last_sharing_epoch_ > epoch};
  return {circumstances_.is_same_boot, !is_closed(last_spawning_epoch_), circumstances_.is_copy,
          latest_lease_};
}

void Rollback::note_change(const UndoRecord& record, uint64_t epoch) {
  if (epoch == job.epoch && !record.changes_attributes()) is_covered_[sum_of(record.path)] = true;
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

// The record is among the first of its epoch, so if it is lost, all that is known of the file is too. The
// logs of kept commits have lost none.
void Rollback::add_output(std::string_view path, size_t size, Duration modified, bool is_exclusive,
                          bool is_at_rest) {
  if (goes_back() || std::exchange(is_covered_[sum_of(path)], true)) return;
  UndoLog& log = UndoLog::of(job.epoch);
  const uint64_t serial = UINT64_MAX - log.size();
  const UndoRecord record{Undo::kContents, path, size, {}, modified, serial, is_exclusive};
  steps_.push_back({job.epoch, log.append(record, job.epoch)});
  parts_.push_back({job.epoch, serial, steps_.back().offset});
  if (is_at_rest)
    parts_.push_back({job.epoch, serial, log.append({Undo::kRecorded, {}, 0, {}, {}, serial}, job.epoch)});
  note_change(record, job.epoch);
}

void Rollback::sort_histories() {
  std::ranges::sort(steps_);
  std::ranges::sort(parts_);
  history_offsets_.clear();
  for (const Part& part : parts_) history_offsets_.push_back(part.offset);
}

std::span<const size_t> Rollback::history(uint64_t epoch, uint64_t serial) const {
  const Part* first = std::ranges::lower_bound(parts_, Part{epoch, serial, 0});
  const Part* end = std::ranges::upper_bound(parts_, Part{epoch, serial, SIZE_MAX});
  return {&history_offsets_[first - parts_.begin()], static_cast<size_t>(end - first)};
}

std::optional<UndoRecord> Rollback::read_step(Place step, os::Array<char>& buffer) const {
  UndoRecord record = log_of(step.epoch).read(step.offset, buffer);
  if (record.kind == Undo::kUnseen) return std::nullopt;
  if (!record.begins_history() || treatment_of(record.path) != Treatment::kLeftAlone) return record;
  // A temporary file that has been carried to another node since, and that the commit did not have yet.
  if (record.kind != Undo::kCreatedFile || !record.is_exclusive || !is_closed(step.epoch))
    return std::nullopt;
  record.kind = Undo::kCreated;
  return record;
}

// Several jobs may publish their results by renaming them to one name. An earlier resume may have put a copy
// in the place of a file from a closed epoch.
void Rollback::check_renamed(const UndoRecord& record, uint64_t epoch) const {
  const os::Text path = located(record);
  const struct stat status = os::link_status_at(path.c_str());
  const Circumstances circumstances = circumstances_of(epoch);
  if (!circumstances.is_copy && S_ISREG(status.st_mode) && status.st_ino != record.number &&
      !exists(located(record.data)) &&
      ((circumstances.is_same_boot && !is_closed(epoch)) || !circumstances.is_within_lease(status)))
    refuse("another program has replaced ", path, " since the job did. Move it away to go on");
}

// Only the last step for a file, or a name, finds it as it was left.
void Rollback::check() {
  sort_histories();
  if (Progress().has_begun()) {
    if (goes_back() && !has_begun_going_back())
      os::fatal("the job in ", settings->store,
                " was interrupted as it resumed; resume it once without --from");
    return;
  }
  os::HashMap<bool> has_later_step;
  os::ScopedArray<char> buffer;
  os::ScopedArray<char> moved;
  for (size_t index = steps_.size(); index-- > 0; moved.clear()) {
    const auto [epoch, offset] = steps_[index];
    const UndoRecord record = log_of(epoch).read(offset, buffer);
    if (treatment_of(record.path) == Treatment::kLeftAlone && !record.changes_names()) continue;
    if (record.kind == Undo::kUnseen)
      refuse("its later change to ", located(record), " cannot be taken back: ", record.data);
    bool is_last = true;
    for_itself_and_parents(
        record.path, [&](std::string_view name) { is_last &= has_later_step.find(sum_of(name)) == nullptr; });
    is_last &= treatment_of(record.path) != Treatment::kUnchecked;
    if (record.kind == Undo::kRenamed && is_last) check_renamed(record, epoch);
    if (record.changes_names() || record.kind == Undo::kTimes) has_later_step[sum_of(record.path)] = true;
    if (record.kind == Undo::kRenamed) has_later_step[sum_of(record.data)] = true;
    struct stat status {};
    if (!record.begins_history() || os::sys(SYS_lstat, located(record).c_str(), &status) != 0) continue;
    if (!std::exchange(has_later_step[status.st_ino << 1], true) && is_last && status.st_nlink == 1) {
      History(log_of(epoch), history(epoch, record.serial))
          .judge(circumstances_of(epoch), treatment_of(record.path), moved);
    }
  }
}

bool Rollback::begin_rehearsal() {
  if (!goes_back() || has_begun_going_back()) return false;
  rehearsal_.emplace();
  os::ScopedArray<char> buffer;
  for (size_t index = steps_.size(); index-- > 0;) {
    const uint64_t epoch = steps_[index].epoch;
    const std::optional<UndoRecord> record = read_step(steps_[index], buffer);
    if (!record) continue;
    if (record->begins_history()) {
      rehearsal_->take_back(*record, log_of(epoch), history(epoch, record->serial), circumstances_of(epoch),
                            treatment_of(record->path));
    } else {
      rehearsal_->take_back(*record, epoch);
    }
  }
  return true;
}

void Rollback::take_back(Place place, const Progress& progress) const {
  os::ScopedArray<char> buffer;
  const std::optional<UndoRecord> found = read_step(place, buffer);
  if (!found) return;
  const UndoRecord& record = *found;
  const bool has_begun = std::is_eq(progress.compare(place));
  const auto begin = [&](std::string_view data) {
    if (has_begun) return;
    UndoLog::of_rollback().append({Undo::kStep, {}, place.offset, data, {}, place.epoch}, job.durable_epoch);
    UndoLog::of_rollback().sync();
  };
  const os::Text path = located(record);
  long result = 0;
  if (record.begins_history()) {
    const History history(log_of(place.epoch), this->history(place.epoch, record.serial));
    os::ScopedArray<char> plan(sizeof(Verdict));
    UndoRecord step = progress.step;
    if (!has_begun) {
      // A power failure must not change what the verdict has gone by.
      sync_path(path, SYS_fsync);
      os::ScopedArray<char> moved;
      Verdict verdict = history.judge(circumstances_of(place.epoch), treatment_of(record.path), moved);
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
        record.changes_names() ? restore_name(path, record, place.epoch) : restore_attribute(path, record);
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
  for (const uint64_t epoch : {job.durable_epoch + 1, job.durable_epoch.load()}) UndoLog::of(epoch).sync();
  const Progress progress;
  UndoLog::of_rollback().sync();
  for (size_t index = steps_.size(); index-- > 0;) {
    if (std::is_lteq(progress.compare(steps_[index]))) take_back(steps_[index], progress);
  }
  // No step is left to do again once one of the logs has gone.
  UndoLog::of_rollback().append({Undo::kStep}, job.durable_epoch);
  UndoLog::of_rollback().sync();
}

void Rollback::finish() {
  if (goes_back()) {
    discard_epochs({job.epoch, SIZE_MAX});
    sync_undo_directory();
  }
  for (UndoLog* log :
       {&UndoLog::of(job.durable_epoch + 1), &UndoLog::of(job.durable_epoch), &UndoLog::of_rollback()}) {
    log->cut(0);
    log->sync();
  }
  UndoLog::close_all();
  UndoLog::open_all(true);
  sync_undo_directory();
}

}  // namespace nv::resume
