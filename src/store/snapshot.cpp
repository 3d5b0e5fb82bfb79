#include "store/snapshot.h"

#include <memory>

#include "store/checksum.h"
#include "store/log/log_tail.h"

namespace nv::store {

bool Snapshot::tolerate(Damage damage, const Error& error) {
  seems_damaged_ = true;
  if (salvager_ == nullptr || error.code != EIO) return false;
  salvager_->found(damage, error);
  return true;
}

bool Snapshot::find_superblock(Error& error) {
  // The first reading opens the file, and the second sees what the writer did before it could notice the pin.
  bool found = directory_.read_superblock(error);
  directory_.pin();
  if (found || in_use_) found = directory_.read_superblock(error);
  if (found) return directory_.check_whole(error);
  if (error.code == ENOENT && !directory_.has_file(FileId::kHeapSums))
    return error.set(EINVAL, directory_.path(), " is not a store: it has no superblock");
  if (error.code == ENOENT) directory_.missing(FileId::kSuperblock, error);
  if (!tolerate(Damage::kSuperblock, error)) return false;
  Superblock guess = empty_superblock();
  guess.running = 1;
  for (size_t area = 0; area < kAreaCount; ++area) {
    os::File file;
    if (!directory_.open_file(kAreas[area].file, false, file, error)) return false;
    guess.area_sizes[area] =
        std::min(align_up(std::max(file.size(), 0L), kPageSize), kAreas[area].range.size());
  }
  directory_.assume_superblock(guess);
  return true;
}

bool Snapshot::read_log(Error& error) {
  const Superblock& superblock = directory_.superblock();
  if (superblock.log_size == 0) return true;
  os::File log;
  if (!directory_.open_file(FileId::kLog, true, log, error)) return tolerate(Damage::kLog, error);
  // A copy taken beside a writer can have a gap that the log never had, but not in the same place twice.
  std::optional<Lsn> gap;
  for (std::optional<uint64_t> horizon;;) {
    records_.clear();
    reader_.emplace(directory_);
    const size_t used_size = hold_ && in_use_ ? used_size_of(log) : kMaxLogSize;
    if (!reader_->open(log, true, error, used_size) && !tolerate(Damage::kLog, error)) return false;
    if (in_use_) reader_->read_beside_writer(log, horizon.value_or(UINT64_MAX));
    if (!reader_->read_pending(records_, error)) return records_.clear(), tolerate(Damage::kPending, error);
    const bool whole = superblock.phase == Phase::kFinishing
                           ? reader_->read_until(superblock.durable, records_, error)
                           : reader_->read_all(records_, error);
    log_size_ = reader_->end() - superblock.head + superblock.pending_size;
    if (in_use_ && !horizon && reader_->has_open_lanes()) {
      horizon = reader_->latest_time();
      continue;
    }
    if (whole || (in_use_ && gap && reader_->end() > *gap && reader_->end() >= superblock.durable))
      return true;
    if (!in_use_ || gap) return tolerate(Damage::kLog, error);
    gap = reader_->end();
  }
}

bool Snapshot::check_image(Error& error) {
  for (size_t part = 0; part < 2 * kAreaCount; ++part) {
    if (!image_.check_size(part / 2, part % 2 != 0, error) && !tolerate(Damage::kImageFile, error))
      return false;
  }
  return true;
}

void Snapshot::foresee_truncation() {
  const Superblock& superblock = directory_.superblock();
  const RecordSpan all(records_.begin(), records_.size());
  const auto later =
      std::ranges::find_if(all, [&](const Record* record) { return record->position >= superblock.durable; });
  under_way_.emplace(superblock, all.first(superblock.phase == Phase::kIdle ? 0 : later - all.begin()));
  under_way_->replay().touched_groups(touched_, written_);
  area_sizes_ = stored_sizes_ = under_way_->next_superblock().area_sizes;
}

void Snapshot::lay_over(Overlay& overlay, const Change& change) {
  overlay.add(change);
  if (change.kind == ChangeKind::kDiscard) return touched_.add(change.page, change.lines);
  if (!written_.contains(change.page)) {
    touched_.add(change.page, 1);
    written_.add(change.page, 1);
  }
  const Address end = address_of_page(change.page + 1);
  const size_t area = area_of(end - 1);
  area_sizes_[area] = std::max(area_sizes_[area], end - kAreas[area].range.begin);
}

// A record that is pending may come to count, and then lies beneath those that follow it.
void Snapshot::take_in(RecordSpan records, PageRuns* changed) {
  const Replay replay(records);
  std::destroy_at(&overlays_[1]);
  std::construct_at(&overlays_[1]);
  for (size_t i = 0; i < records.size(); ++i) {
    const bool is_settled = i < replay.first_pending();
    if (!is_settled) unsettled_.push_back(records[i]);
    if (!replay.counts(i)) continue;
    Overlay& overlay = overlays_[is_settled ? 0 : 1];
    for_each_change(records[i]->changes(), [&](const Change& change) {
      lay_over(overlay, change);
      if (changed == nullptr) return;
      overlay.shorten(change.page);
      changed->add(change.page, change.kind == ChangeKind::kDiscard ? change.lines : 1);
    });
  }
}

bool Snapshot::open(const char* path, Error& error, Salvager* salvager, bool locked) {
  salvager_ = salvager;
  if (salvager != nullptr) salvager->restart();
  if (!directory_.open(path, Access::kRead, {}, nullptr, error)) return false;
  in_use_ = !locked && directory_.has_writer();
  if (!find_superblock(error) || !image_.open(directory_, error) || !read_log(error) || !check_image(error))
    return false;
  foresee_truncation();
  take_in({records_.begin(), records_.size()}, nullptr);
  return true;
}

// A truncation that was under way may finish, since what it writes is foreseen. No other may begin. But its
// end frees the log and the file of pending records that it applied, so what seemed damaged may only have
// been read too late.
bool Snapshot::is_current() const {
  if (hold_) return true;
  Directory directory;
  Error error;
  const Superblock& then = directory_.superblock();
  if (!directory.open(directory_.path().c_str(), Access::kRead, {}, nullptr, error) ||
      !directory.read_superblock(error))
    return true;
  const Superblock& now = directory.superblock();
  if (now.generation != then.generation || now.durable != then.durable) return false;
  if (now.phase == then.phase) return now.head == then.head;
  return now.phase == Phase::kIdle && !seems_damaged_;
}

std::optional<Status> Snapshot::status() const {
  os::File file;
  Error error;
  Status status{};
  if (!in_use_ || !directory_.open_file(FileId::kStatus, true, file, error)) return std::nullopt;
  // Reading can overlap a write.
  for (int attempt = 0; attempt < 3 && file.read_padded(&status, sizeof status, 0) == 0; ++attempt) {
    if (status.checksum == status_checksum(status, directory_.superblock().generation)) return status;
  }
  return std::nullopt;
}

Address Snapshot::next_data(ByteRange range) const {
  const size_t area = area_of(range.begin);
  const Address stored_end = kAreas[area].range.begin + directory_.superblock().area_sizes[area];
  Address found = range.begin < stored_end ? image_.next_data({range.begin, std::min(range.end, stored_end)})
                                           : stored_end;
  if (found >= stored_end) found = range.end;
  // Reading will tell what is wrong.
  if (Error error; !check_hold(error)) return range.begin;
  if (hold_) found = address_of_page(hold_->kept_groups().find(true, page_of(range.begin), page_of(found)));
  return address_of_page(written_.find(true, page_of(range.begin), page_of(found)));
}

bool Snapshot::peek_sums(PageIndex first, std::span<uint64_t> sums) const {
  Error error;
  const PageIndex end = first + sums.size();
  const size_t area = area_of(address_of_page(first));
  if (touched_.find(true, first, end) != end ||
      address_of_page(end) > kAreas[area].range.begin + directory_.superblock().area_sizes[area] ||
      !image_.read_sums(first, sums, error) || !check_hold(error))
    return false;
  if (hold_) hold_->put_back_sums(first, sums);
  return true;
}

// Beside a truncation, the pages must be read before their checksums, which it writes first.
bool Snapshot::read_stored(PageIndex first, std::span<Page> pages, std::span<uint64_t> sums,
                           Error& error) const {
  return pages.empty() || (image_.read(first, pages, error) && image_.read_sums(first, sums, error) &&
                           check_hold(error) && (!hold_ || hold_->put_back(first, pages, sums, error)));
}

// The slots of a hold that has just been lost may have other pages.
bool Snapshot::report_damage(PageIndex page, Error& error) const {
  if (!check_hold(error)) return false;
  return hold_ && hold_->has_kept(page) ? hold_->report_damage(page, error)
                                        : image_.report_damage(page, error);
}

bool Snapshot::read(PageIndex first, std::span<Page> pages, std::span<uint64_t> sums, std::span<bool> intact,
                    Error& error) const {
  const size_t area = area_of(address_of_page(first));
  // What lies beyond these sizes is left over from a discarded store.
  const PageIndex stored_end = page_of(kAreas[area].range.begin + stored_sizes_[area]);
  const size_t stored = std::min<size_t>(pages.size(), stored_end - std::min(first, stored_end));
  const bool readable = read_stored(first, pages.first(stored), sums.first(stored), error);
  if (!readable && pages.size() > 1) {
    Error later;
    bool all = true;
    for (size_t i = 0; i < pages.size(); ++i)
      all &=
          read(first + i, pages.subspan(i, 1), sums.subspan(i, 1), intact.subspan(i, 1), all ? error : later);
    return all;
  }
  bool all = readable;
  for (size_t i = 0; i < pages.size(); ++i) {
    if (i >= stored || !readable) pages[i].fill(0), sums[i] = 0;
    intact[i] = under_way_->replay().redo(first + i, pages[i], sums[i]) && readable;
    if (touched_.contains(first + i)) {
      for (const Overlay& overlay : overlays_) {
        // A page that the log discards has nothing left to lose.
        intact[i] |= overlay.discards(first + i);
        overlay.apply(first + i, pages[i]);
      }
      sums[i] = page_checksum(pages[i]);
    }
    if (!intact[i] && std::exchange(all, false)) report_damage(first + i, error);
  }
  return all;
}

}  // namespace nv::store
