// The part of Snapshot that is for one that is held.
#include "store/log/log_tail.h"
#include "store/snapshot.h"

namespace nv::store {

// The writer may use the log's space again once the head has passed it.
bool Snapshot::has_missed_records() {
  const Superblock& then = directory_.superblock();
  const Superblock& now = hold_->newest();
  return reader_ && (now.generation != then.generation || now.head > reader_->end());
}

// Sets EAGAIN if the writer may have got in the way.
bool Snapshot::read_beside_hold(bool needs_log, Error& error) {
  directory_.assume_superblock(hold_->newest());
  in_use_ = directory_.has_writer();
  records_.clear();
  reader_.reset();
  const bool is_read =
      image_.open(directory_, error) && (!needs_log || read_log(error)) && check_image(error);
  if (!hold_->look(error)) return false;
  if (is_read ? !has_missed_records() : hold_->newest().sequence == directory_.superblock().sequence)
    return is_read;
  return error.set(EAGAIN, "the store ", directory_.path(), " changes faster than it can be read");
}

bool Snapshot::hold_newest(Error& error) {
  if (!hold_->take_newest(error) || !read_beside_hold(true, error)) return false;
  foresee_truncation();
  take_in({records_.begin(), records_.size()}, nullptr);
  if (reader_) end_ = reader_->end();
  return true;
}

// Only if its own epoch's truncation is under way does it need the log, to make sense of torn pages.
bool Snapshot::hold_named(const char* wanted, Error& error) {
  os::File file;
  SnapshotHeader header{};
  const SnapshotFile& name = hold_->snapshot_file();
  if (!hold_->take_named(wanted, file, error) || !read_header(directory_, name, file, header, error))
    return false;
  if (header.superblock.keeping.origin != hold_->origin())
    return error.set(EIO, directory_.path(), "/", name.file_name(), " is a snapshot of another store");
  if (!hold_->look(error)) return false;
  const bool is_under_way =
      hold_->newest().keeping.epoch == name.epoch && hold_->newest().phase != Phase::kIdle;
  if (!read_beside_hold(is_under_way, error)) return false;
  const std::span changes = copies_.take(header.changes_size);
  if (!read_changes(directory_, name, file, header, changes, error)) return false;
  if (!is_under_way) directory_.assume_superblock(header.superblock);
  foresee_truncation();
  directory_.assume_superblock(header.superblock);
  area_sizes_ = stored_sizes_ = header.superblock.area_sizes;
  for_each_change(changes, [&](const Change& change) { lay_over(overlays_[0], change); });
  in_use_ = false;
  log_size_ = 0;
  return is_named_ = true;
}

bool Snapshot::hold(const char* path, const HoldOptions& options, Error& error) {
  constexpr int kAttempts = 100;
  // Asking the writer to wait makes its log longer, and so every reader slower.
  constexpr int kAttemptsWithoutPin = 2;
  if (!directory_.open(path, Access::kRead, {}, nullptr, error)) return false;
  bool is_held = false;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (attempt == kAttemptsWithoutPin && directory_.read_superblock(error)) directory_.pin();
    is_held = hold_.emplace().open(path, options, error) &&
              (options.name == nullptr ? hold_newest(error) : hold_named(options.name, error));
    if (is_held || error.code != EAGAIN) break;
  }
  directory_.unpin();
  return is_held;
}

bool Snapshot::advance(PageRuns& changed) {
  const Superblock own = directory_.superblock();
  Error error;
  const auto has_same_log = [&] {
    const Superblock& now = hold_->newest();
    return hold_->look(error) && now.keeping.epoch == own.keeping.epoch && now.generation == own.generation;
  };
  if (is_named_ || !has_same_log()) return false;
  if (!reader_ || own.phase == Phase::kFinishing) return hold_->newest().sequence == own.sequence;
  os::File log;
  if (reader_->has_open_lanes() || !directory_.open_file(FileId::kLog, true, log, error)) return false;

  Records later;
  for (const Record* record : unsettled_) later.push_back(record);
  Lsn end = end_;
  if (!LogTail(log, own.generation).read(end, copies_, later) || !has_same_log()) return false;
  end_ = end;
  if (later.size() == unsettled_.size()) return true;
  unsettled_.clear();
  take_in({later.begin(), later.size()}, &changed);
  return true;
}

void Snapshot::add_differences(const Snapshot& other, PageRuns& pages) const {
  if (other.hold_->epoch() < hold_->epoch()) return other.add_differences(*this, pages);
  pages.add_between(area_sizes_, other.area_sizes_);
  if (Error ignored; hold_->origin() != other.hold_->origin() || !hold_->look(ignored))
    return pages.add_between({}, area_sizes_);
  hold_->add_changed(other.hold_->epoch(), pages);
  for (const Snapshot* snapshot : {this, &other}) {
    const auto add = [&](PageIndex first, size_t count) { pages.add(first, count); };
    for (const Overlay& overlay : snapshot->overlays_) overlay.for_each_run(add);
  }
}

void Snapshot::append_changes(os::Array<std::byte>& changes) const {
  for (const Overlay& overlay : overlays_) overlay.append_to(changes);
}

}  // namespace nv::store
