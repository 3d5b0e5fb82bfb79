#include "store/snapshot.h"

namespace nv::store {

bool Snapshot::read_log(Error& error) {
  records_.clear();
  reader_.emplace(directory_);
  os::File log;
  Lsn end;
  if (!directory_.read_superblock(error) || !image_.open(directory_, error) ||
      !directory_.open_file(kLogFile, directory_.superblock().running != 0, log, error) ||
      !reader_->open(log, in_use_, error)) {
    return false;
  }
  // A copy taken beside a writer can have a gap that the log never had.
  const bool whole = reader_->read_all(end, records_, error);
  log_size_ = end > directory_.superblock().head ? end - directory_.superblock().head : 0;
  return whole || (in_use_ && end.bytes != 0 && end >= directory_.superblock().durable);
}

bool Snapshot::open(const char* path, Error& error) {
  if (!directory_.open(path, Access::kRead, {}, false, error)) return false;
  constexpr int kAttempts = 100;
  for (int attempt = 1;; ++attempt) {
    in_use_ = directory_.has_writer();
    if (read_log(error)) break;
    if (!in_use_ || attempt == kAttempts) return false;
  }
  replay_.emplace(records_);
  replay_->select(records_.size());
  area_sizes_ = directory_.superblock().area_sizes;
  replay_->extend(area_sizes_);
  return true;
}

bool Snapshot::read(PageIndex index, Page& page, Error& error) const {
  const Address address = address_of_page(index);
  const size_t area = area_of(address);
  const Superblock& superblock = directory_.superblock();
  const bool settled = !in_use_ && superblock.phase == Phase::kIdle;
  if (settled && address - kAreas[area].range.begin >= superblock.area_sizes[area]) {
    page.fill(0);
  } else if (!(settled ? image_.read_verified(index, {&page, 1}, error)
                       : image_.read(index, {&page, 1}, error))) {
    return false;
  }
  replay_->redo(index, page);
  return true;
}

}  // namespace nv::store
