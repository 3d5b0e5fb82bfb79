#include "store/store.h"

#include "store/checksum.h"
#include "store/replay.h"

namespace nv::store {

bool Store::open_files(const char* path, const OpenOptions& options, Error& error) {
  if (!directory_.open(path, options.access, options.wait, options.fresh, error)) return false;
  const Superblock& superblock = directory_.superblock();
  if (options.disposable && superblock.disposable != 0 && superblock.running == 0 &&
      !directory_.discard(error)) {
    return false;
  }
  crashed_ = superblock.running != 0;
  disposable_ = options.disposable;
  return image_.open(directory_, error) && directory_.open_file(kLogFile, crashed_, log_file_, error) &&
         (superblock.phase != Phase::kIdle || image_.trim(error));
}

bool Store::open(const char* path, const OpenOptions& options, Error& error) {
  if (open_files(path, options, error) && recover(error)) return true;
  close();
  return false;
}

bool Store::discard(Error& error) {
  crashed_ = false;
  return directory_.discard(error) && image_.trim(error);
}

void Store::close() {
  log_file_.close();
  image_.close();
  directory_.close();
}

bool Store::enter_phase(Phase phase, Lsn durable, Error& error) {
  Superblock next = directory_.superblock();
  next.phase = phase;
  next.durable = durable;
  return directory_.write_superblock(next, error);
}

bool Store::hold(std::span<const std::byte> records, Superblock& next, Error& error) const {
  next.held_size = records.size();
  if (records.empty()) return true;
  next.held_file ^= 1;
  next.held_checksum = checksum(records);
  const char* name = kHeldFiles[next.held_file];
  os::File file;
  return directory_.open_file(name, false, file, error) &&
         directory_.check(file.resize(0), "write", name, error) &&
         directory_.check(file.write_at(records.data(), records.size(), 0), "write", name, error) &&
         directory_.check(file.sync(), "sync", name, error) && directory_.sync(error);
}

// What this does follows from the superblock and the log alone, so doing it again does the same.
bool Store::complete_truncation(Error& error) {
  Superblock next = directory_.superblock();
  LogReader reader(directory_);
  Records records;
  if (!reader.open(log_file_, false, error) || !reader.read_until(next.durable, records, error)) return false;

  Replay replay(records);
  const size_t first_pending = replay.first_pending();
  const Lsn settled = first_pending == records.size() ? next.durable : records[first_pending]->position;
  // Pending records stay where they are, unless setting them aside frees much more than it copies.
  const size_t blocked = next.durable - std::max(settled, next.head);
  if (blocked > (next.durable - next.head) / 4 && blocked > 2 * replay.pending_size()) {
    os::ScopedArray<std::byte> held;
    replay.select_and_hold(held);
    if (!hold({held.begin(), held.size()}, next, error)) return false;
    next.head = next.durable;
  } else if (settled >= next.head) {
    replay.select(first_pending);
    next.held_size = 0;
    next.head = settled;
  }
  replay.extend(next.area_sizes);
  next.phase = Phase::kIdle;
  return replay.apply_to(image_, error) && directory_.write_superblock(next, error);
}

bool Store::truncate(Error& error) {
  if (!enter_phase(Phase::kTruncating, log_.durable(), error) || !complete_truncation(error)) return false;
  log_.release_before(directory_.superblock().head);
  return true;
}

bool Store::drop_log(Error& error) const {
  for (const char* name : kHeldFiles) directory_.remove_file(name);
  return directory_.check(log_file_.resize(0), "shorten", kLogFile, error);
}

bool Store::recover(Error& error) {
  const Superblock& current = directory_.superblock();
  // After a kill, the superblock that permits changing the image may be in the page cache only.
  if (current.phase != Phase::kIdle && !enter_phase(current.phase, current.durable, error)) return false;
  if (current.phase == Phase::kTruncating && !complete_truncation(error)) return false;
  if (current.phase == Phase::kIdle && current.running == 0 && log_file_.size() == 0) return true;

  LogReader reader(directory_);
  Records records;
  if (!reader.open(log_file_, false, error)) return false;
  if (current.phase == Phase::kFinishing) {
    if (!reader.read_until(current.durable, records, error)) return false;
  } else {
    Lsn end;
    if (!reader.read_all(end, records, error)) return false;
    // After a kill, what was just read may be in the page cache only.
    if (!records.empty() && (!directory_.check(log_file_.sync(), "sync", kLogFile, error) ||
                             !enter_phase(Phase::kFinishing, end, error))) {
      return false;
    }
  }
  Replay replay(records);
  replay.select(records.size());
  Superblock next = current;
  replay.extend(next.area_sizes);
  next.phase = Phase::kIdle;
  next.head = next.durable = {};
  next.held_size = 0;
  // Records beyond the gap must not come back to life when the new log reaches them.
  ++next.generation;
  return replay.apply_to(image_, error) && directory_.write_superblock(next, error) && drop_log(error);
}

bool Store::set_running(bool running, Error& error) {
  Superblock next = directory_.superblock();
  next.running = running ? 1 : 0;
  next.disposable = disposable_ ? 1 : 0;
  return directory_.write_superblock(next, error);
}

bool Store::start(ByteRange log_mapping, bool may_use_pmem, Error& error) {
  if (!directory_.sync(error) || !set_running(true, error)) return false;
  std::optional<Pmem> pmem;
  if (may_use_pmem && wants_pmem(log_file_)) {
    pmem = load_pmem();
    if (!pmem) os::warn("cannot load libpmem.so.1, so ", directory_.path(), " is synced as an ordinary file");
  }
  log_.start(log_file_, directory_.superblock().generation, log_mapping, pmem);
  return true;
}

bool Store::finish(Error& error) { return recover(error) && set_running(false, error); }

}  // namespace nv::store
