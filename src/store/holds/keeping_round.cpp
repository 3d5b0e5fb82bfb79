#include "store/holds/keeping_round.h"

#include <linux/magic.h>

#include "os/runs.h"

namespace nv::store {

// What is zeros already does not change when it is discarded.
void KeepingRound::want_data(PageIndex first, size_t count) {
  std::array<uint64_t, kPageSize / sizeof(uint64_t)> sums;
  Error ignored;
  for (const Area& area : kAreas) {
    ByteRange left = area.range & ByteRange::sized(address_of_page(first), count * kPageSize);
    while (!left.empty() && (left.begin = image_.next_data(left)) < left.end) {
      const std::span part = std::span(sums).first(std::min(sums.size(), left.size() / kPageSize));
      const bool is_known = image_.read_sums(page_of(left.begin), part, ignored);
      for (size_t i = 0; i < part.size(); ++i) {
        if (!is_known || part[i] != 0) wanted_.push_back(page_of(left.begin) + i);
      }
      left.begin += part.size() * kPageSize;
    }
  }
}

void KeepingRound::want(const Replay* replay) {
  if (replay == nullptr) {
    want_data(0, kPageCount);
  } else {
    replay->discarded().for_each_run([&](PageIndex first, size_t count) { want_data(first, count); });
    for (const uint64_t page : replay->pages()) wanted_.push_back(page);
  }
  if (!std::ranges::is_sorted(wanted_)) std::ranges::sort(wanted_);
  wanted_.resize(std::unique(wanted_.begin(), wanted_.end()) - wanted_.begin());
  for (const PageIndex page : wanted_) shared_since_[page];
}

void KeepingRound::consider(SlotIndex slot, const MergedEntries& entries, bool may_be_torn) {
  const KeptEntry* found = entries.find(slot);
  KeptEntry entry = found != nullptr ? *found
                    : may_be_torn    ? kUnusedEntry
                                     : KeptEntry{0, KeptEntry::kLost, 0, keeping_.kept_until - 1, 0};
  const bool is_filled = found == nullptr || entry.sum != 0;
  // What an earlier attempt wrote may not be durable, whatever reading it gives.
  const bool is_recent = entry.last >= keeping_.kept_until;
  if (is_recent) entry = kUnusedEntry;
  const bool differs = mirrors_.both_in_step() && !(entries.is_on(0, slot) && entries.is_on(1, slot));
  if (found == nullptr || is_recent || differs || (may_be_torn && entry.page >= KeptEntry::kLost))
    others_.push_back({slot, entry});
  const std::span covered = holders_.covered_by(entry);
  if (covered.empty()) return free_.push_back({slot, is_filled});
  slots_ = slot + 1;
  if (entry.sum != 0 && !has_durable(covered)) ++for_readers_;
  if (Epoch* since = shared_since_.find(entry.page)) *since = std::max(*since, entry.last + 1);
}

bool KeepingRound::read_index(bool may_be_torn, Error& error) {
  MergedEntries entries;
  for (SlotIndex first = 0, end = 0; first < keeping_.slots; first = end) {
    end = std::min<uint64_t>(keeping_.slots, first + KeptFiles::kEntriesAtOnce);
    if (!entries.read(mirrors_, first, end, error)) return false;
    for (SlotIndex slot = first; slot < end; ++slot) consider(slot, entries, may_be_torn);
  }
  return true;
}

void KeepingRound::assign_slots() {
  const AreaSizes& sizes = mirrors_.superblock().area_sizes;
  auto next_new = static_cast<SlotIndex>(keeping_.slots);
  for (const PageIndex page : wanted_) {
    const std::span sharers = holders_.between(*shared_since_.find(page), keeping_.epoch);
    if (sharers.empty()) continue;
    const FreeSlot free =
        may_reuse_ && used_free_ < free_.size() ? free_[used_free_++] : FreeSlot{next_new++, false};
    copies_.push_back({free.slot, {0, page, sharers[0].epoch, keeping_.epoch - 1, 0}});
    slots_ = std::max(slots_, free.slot + 1);
    const bool is_durable = has_durable(sharers);
    is_for_snapshot_ |= is_durable;
    const size_t area = area_of(address_of_page(page));
    if (sizes != AreaSizes{} && address_of_page(page) >= kAreas[area].range.begin + sizes[area]) continue;
    growth_ += free.is_filled ? 0 : 1;
    for_readers_ += is_durable ? 0 : 1;
  }
  // Slots that the next truncation is likely to want again keep their disk space.
  const std::span rest(free_.begin() + used_free_, free_.end());
  const size_t spare = std::ranges::count(rest, true, &FreeSlot::is_filled);
  gives_back_ = may_reuse_ && (spare > 2 * copies_.size() || holders_.all().empty());
  if (!gives_back_) slots_ = std::max<uint64_t>(slots_, keeping_.slots);
  for (const FreeSlot& free : rest) {
    if (gives_back_ && free.is_filled) others_.push_back({free.slot, kUnusedEntry});
  }
}

// Readers may have at most half of the space that would be free without them.
bool KeepingRound::has_room_for_readers(Error& error) const {
  return for_readers_ == 0 || std::ranges::all_of(mirrors_.all(), [&](const Mirror& mirror) {
           return !mirror.is_in_step() ||
                  mirror.directory.free_space() / kPageSize >= growth_ + for_readers_ ||
                  mirror.directory.check(-ENOSPC, "write", FileId::kKept, error);
         });
}

// On NFS, a reader on another machine sees only what has been synced.
bool KeepingRound::copy_pages(Error& error) {
  if (!PageCopier(mirrors_, image_, is_for_snapshot_).copy({copies_.begin(), copies_.size()}, error))
    return false;
  return copies_.empty() || mirrors_.each(Role::kInStep, error, [&](const Mirror& mirror) {
    return (!is_for_snapshot_ && mirror.kept.pages().file_system_type() != NFS_SUPER_MAGIC) ||
           mirror.kept.sync_pages(error);
  });
}

// A slot that is in both lists gets its copy's entry.
bool KeepingRound::write_entries(Error& error) {
  os::ScopedArray<KeptEntry> entries;
  bool has_written = false;
  for (const os::Array<SlotEntry>* updates : {&others_, &copies_}) {
    entries.clear();
    for (const SlotEntry& update : *updates) entries.push_back(sealed(update.entry, update.slot));
    const auto is_next_slot = [&](size_t i) { return (*updates)[i].slot == (*updates)[i - 1].slot + 1; };
    const auto write = [&](size_t first, size_t count) {
      has_written = true;
      return mirrors_.each(Role::kFilling, error, [&](const Mirror& mirror) {
        return mirror.kept.write_entries((*updates)[first].slot, {&entries[first], count}, error);
      });
    };
    if (!os::for_each_joined(entries.size(), is_next_slot, write)) return false;
  }
  return !has_written || mirrors_.each(Role::kInStep, error,
                                       [&](const Mirror& mirror) { return mirror.kept.sync_index(error); });
}

void KeepingRound::give_back() const {
  const std::span rest(free_.begin() + used_free_, free_.end());
  const auto is_next_slot = [&](size_t i) { return rest[i].slot == rest[i - 1].slot + 1; };
  for (const Mirror& mirror : mirrors_.all()) {
    if (mirror.role == Role::kOut) continue;
    mirror.kept.cut(slots_);
    os::for_each_joined(rest.size(), is_next_slot, [&](size_t first, size_t count) {
      return std::ranges::none_of(rest.subspan(first, count), &FreeSlot::is_filled) ||
             mirror.kept.punch(rest[first].slot, rest[first].slot + count);
    });
  }
}

bool KeepingRound::run(const Replay* replay, bool may_be_torn, Error& error) {
  // Somebody may be punching holes in the free slots, and is not waited for.
  KeptLock lock(LockByte::kSlots, true);
  may_reuse_ = lock_mirrors(mirrors_, lock);
  if (!holders_.all().empty()) want(replay);
  gives_back_ = may_reuse_;
  if (!holders_.all().empty() || !may_reuse_) {
    if (!read_index(may_be_torn, error)) return false;
    assign_slots();
  }
  if (!has_room_for_readers(error) || !copy_pages(error) || !write_entries(error)) {
    for (const Mirror& mirror : mirrors_.all()) {
      if (mirror.is_in_step()) mirror.kept.cut(keeping_.slots);
    }
    return false;
  }
  Superblock next = mirrors_.superblock();
  next.keeping.kept_until = next.keeping.epoch;
  next.keeping.slots = slots_;
  if (!mirrors_.write_superblock(next, error)) return false;
  if (gives_back_) give_back();
  return true;
}

}  // namespace nv::store
