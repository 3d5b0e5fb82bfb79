#include "store/store.h"

#include "store/checksum.h"
#include "store/log_reader.h"
#include "store/truncation.h"

namespace nv::store {

bool Store::find_superblock(const OpenOptions& options, Error& error) {
  const bool readable = directory_.read_superblock(error);
  if (!readable && error.code == ENOENT) {
    const bool may_create = options.access == Access::kCreate;
    created_ = may_create && directory_.is_empty();
    if (created_) return directory_.create_superblock(empty_superblock(), error);
    return error.set(EINVAL, directory_.path(), " is not a store: it has no superblock",
                     may_create ? ", and is not empty" : "");
  }
  const Superblock& found = directory_.superblock();
  if (options.fresh ? readable || error.code == EIO
                    : readable && options.disposable && found.disposable != 0 && found.running == 0) {
    return directory_.write_superblock(empty_superblock(), error);
  }
  // After a kill, the newer copy may be in the page cache only, and nothing may be built on it yet.
  return readable && (directory_.copies_agree() || directory_.write_superblock(found, error));
}

bool Store::open_files(const char* path, const OpenOptions& options, Error& error) {
  if (!directory_.open(path, options.access, options.wait, options.medium, error) ||
      !find_superblock(options, error))
    return false;
  const Superblock& superblock = directory_.superblock();
  crashed_ = superblock.running != 0;
  options_ = options;
  // Other files must not outlast the superblock's name, which a writer that was killed may have left
  // unsynced.
  return (created_ || directory_.sync(error)) && image_.open(directory_, error) &&
         image_.check_sizes(error) &&
         directory_.open_file(FileId::kLog, superblock.log_size != 0, log_file_, error) &&
         (superblock.phase != Phase::kIdle || image_.fit(superblock.area_sizes, false, error));
}

// An earlier writer may have been killed before a sync, and a copy of a store has had none.
bool Store::sync_files(Error& error) {
  if (!created_) image_.mark_unsynced();
  return image_.sync(error) && directory_.sync(error);
}

bool Store::open(const char* path, const OpenOptions& options, Error& error) {
  if (open_files(path, options, error) && sync_files(error) && recover(error)) return true;
  close();
  return false;
}

bool Store::discard(Error& error) {
  crashed_ = false;
  return directory_.write_superblock(empty_superblock(), error) && image_.fit({}, false, error) &&
         image_.sync(error);
}

void Store::fix_descriptors() const {
  directory_.fix_descriptors();
  image_.fix_descriptors();
  log_file_.fix();
  status_file_.fix();
}

void Store::close() {
  status_file_.close();
  log_file_.close();
  image_.close();
  directory_.close();
}

bool Store::enter_phase(Phase phase, Lsn durable, size_t log_size, Error& error) {
  Superblock next = directory_.superblock();
  next.phase = phase;
  next.durable = durable;
  next.log_size = log_size;
  return directory_.write_superblock(next, error);
}

bool Store::hold(std::span<const std::byte> records, FileId id, Error& error) const {
  os::File file;
  return records.empty() ||
         (directory_.open_file(id, false, file, error) &&
          directory_.check(file.resize(0), "write", id, error) &&
          directory_.check(file.write_at(records.data(), records.size(), 0), "write", id, error) &&
          directory_.check(file.sync(), "sync", id, error) && directory_.sync(error));
}

bool Store::complete_phase(bool may_hold, Error& error) {
  const Superblock& current = directory_.superblock();
  LogReader reader(directory_);
  Records records;
  if (!reader.open(log_file_, false, error) || !reader.read_held(records, error) ||
      !reader.read_until(current.durable, records, error)) {
    return false;
  }
  const Truncation truncation(current, {records.begin(), records.size()});
  Superblock next = truncation.next_superblock();
  if (!may_hold && !truncation.newly_held().empty()) {
    // The log keeps what the image now has too, which does no harm.
    const AreaSizes sizes = next.area_sizes;
    next = current;
    next.area_sizes = sizes;
    next.phase = Phase::kIdle;
  } else if (!hold(truncation.newly_held(), kHeldFiles[next.held_file], error)) {
    return false;
  }
  return truncation.replay().apply_to(image_, error) && directory_.write_superblock(next, error);
}

bool Store::truncate(Error& error) {
  if (!enter_phase(Phase::kTruncating, log_.durable(), log_.durable_size(), error) ||
      !complete_phase(true, error))
    return false;
  log_.release(directory_.superblock());
  return true;
}

// After a kill, what the log holds may be in the page cache only.
bool Store::find_end_of_log(Error& error) {
  LogReader reader(directory_);
  Records records;
  return reader.open(log_file_, false, error) && reader.read_held(records, error) &&
         reader.read_all(records, error) && reader.rewrite_tail(log_file_, error) &&
         directory_.check(log_file_.sync(), "sync", FileId::kLog, error) &&
         enter_phase(Phase::kFinishing, reader.end(), directory_.superblock().log_size, error);
}

// It takes no disk space that was not reserved, so that a store on a full disk opens.
bool Store::recover(Error& error) {
  const Superblock& current = directory_.superblock();
  if (current.phase != Phase::kIdle || current.log_size != 0) {
    for (const Duration deadline = os::now() + options_.wait; directory_.is_pinned() && os::now() < deadline;)
      os::sleep_for(1ms);
    if ((current.phase == Phase::kTruncating && !complete_phase(false, error)) ||
        (current.phase == Phase::kIdle && !find_end_of_log(error)) || !complete_phase(false, error)) {
      return false;
    }
  }
  if (log_file_.size() == 0) return true;
  for (const FileId held : kHeldFiles) directory_.remove_file(held);
  image_.unreserve();
  return directory_.check(log_file_.resize(0), "shorten", FileId::kLog, error);
}

bool Store::set_running(bool running, Error& error) {
  Superblock next = directory_.superblock();
  // A tool leaves the next program to find what the last one left.
  const bool is_tool = options_.access == Access::kUpdate;
  next.running = running || (is_tool && crashed_) ? 1 : 0;
  if (!is_tool) next.disposable = options_.disposable ? 1 : 0;
  if (running) next.log_size = std::max(next.log_size, kSegmentSize);
  return directory_.write_superblock(next, error);
}

bool Store::start(ByteRange log_mapping, bool may_use_pmem, Error& error) {
  if (!directory_.open_file(FileId::kStatus, false, status_file_, error)) return false;
  generation_ = directory_.superblock().generation;
  publish({});
  std::optional<Pmem> pmem;
  if (may_use_pmem && wants_pmem(log_file_)) {
    pmem = options_.medium != nullptr ? options_.medium->pmem_at(log_mapping.begin) : load_pmem();
    if (!pmem) os::warn("cannot load libpmem.so.1, so ", directory_.path(), " is synced as an ordinary file");
  }
  return directory_.check(log_.start(log_file_, generation_, log_mapping, pmem), "write", FileId::kLog,
                          error) &&
         directory_.sync_parent(error) && set_running(true, error);
}

void Store::publish(Status status) const {
  status.checksum = status_checksum(status, generation_);
  status_file_.write_at(&status, sizeof status, 0);
}

bool Store::finish(Error& error) { return recover(error) && set_running(false, error); }

}  // namespace nv::store
