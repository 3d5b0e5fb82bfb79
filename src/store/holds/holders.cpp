#include "store/holds/holders.h"

#include <fcntl.h>

namespace nv::store {
namespace {

constexpr uint64_t kDurableBit = kEpochLimit << kPidBits;
constexpr uint64_t kHoldBit = kDurableBit << 1;
constexpr uint64_t kPidMask = (uint64_t{1} << kPidBits) - 1;

}  // namespace

uint64_t Holder::lock_byte() const {
  return kHoldBit | (is_durable ? kDurableBit : 0) | epoch << kPidBits | (pid & kPidMask);
}

void Holders::sort() {
  std::ranges::sort(holders_);
  holders_.resize(std::unique(holders_.begin(), holders_.end()) - holders_.begin());
}

// The kernel names any one lock that is in the way, so the ranges on either side of it are asked about next.
bool Holders::add_locks(const KeptFiles& files, Error& error) {
  os::ScopedArray<ByteRange> ranges;
  for (ByteRange range{kHoldBit, 2 * kHoldBit}; files.index().is_open(); range = ranges.pop_back()) {
    struct flock found {
      F_WRLCK, SEEK_SET, static_cast<off_t>(range.begin), static_cast<off_t>(range.size()), 0
    };
    const long result = files.index().call(SYS_fcntl, F_OFD_GETLK, &found);
    // Then nobody else can lock it either.
    if (result == -ENOLCK || result == -EINVAL || result == -ENOSYS || result == -EOPNOTSUPP) break;
    if (!files.directory().check(result, "read the locks of", FileId::kKeptIndex, error)) return false;
    const auto byte = static_cast<uint64_t>(found.l_start);
    if (found.l_type != F_UNLCK) {
      if (found.l_len != 1 || !range.contains(byte))
        return error.set(EBUSY, "another program has locked ", files.directory().path(), "/",
                         name_of(FileId::kKeptIndex));
      holders_.push_back(
          {(byte >> kPidBits) % kEpochLimit, static_cast<pid_t>(byte & kPidMask), (byte & kDurableBit) != 0});
      for (const ByteRange side : {ByteRange{range.begin, byte}, ByteRange{byte + 1, range.end}}) {
        if (!side.empty()) ranges.push_back(side);
      }
    }
    if (ranges.empty()) break;
  }
  sort();
  return true;
}

// A lock that becomes a file is seen as one or the other. So is a file that is removed while a reader locks
// its epoch. Another program's lock hides all others, and gives EBUSY once the snapshots have been added.
bool Holders::add(const KeptFiles& files, Error& error) {
  const Directory& directory = files.directory();
  SnapshotFiles snapshots;
  const bool has_locks = add_locks(files, error);
  if (!find_snapshots(directory, snapshots, error)) return false;
  for (const SnapshotFile& snapshot : snapshots) holders_.push_back({snapshot.epoch, 0, true});
  sort();
  // A snapshot that was not seen must not come back after a power failure.
  return (!directory.has_file(FileId::kNewSnapshot) || directory.sync(error)) && has_locks &&
         add_locks(files, error);
}

void Holders::keep_only(Epoch oldest_reader, Epoch end) {
  const auto is_dropped = [&](const Holder& holder) {
    return holder.epoch >= end || (!holder.is_durable && holder.epoch < oldest_reader);
  };
  holders_.resize(std::remove_if(holders_.begin(), holders_.end(), is_dropped) - holders_.begin());
}

std::span<const Holder> Holders::between(Epoch first, Epoch last) const {
  const Holder* begin = std::ranges::lower_bound(holders_, first, {}, &Holder::epoch);
  const Holder* end = std::ranges::upper_bound(holders_, last, {}, &Holder::epoch);
  return {begin, std::max(begin, end)};
}

std::optional<SlotIndex> punch_unheld(const KeptFiles& files, const Keeping& keeping,
                                      const Holders& holders) {
  SlotIndex wanted = 0;
  bool can_punch = true;
  const auto visit = [&](SlotIndex slot, const KeptEntry& entry) {
    // The other mirror may have what a damaged entry has lost.
    const bool is_wanted = !is_sound(entry, slot) || entry.last >= keeping.kept_until ||
                           (entry.sum != 0 && !holders.covered_by(entry).empty());
    if (is_wanted) can_punch &= files.punch(std::exchange(wanted, slot + 1), slot);
  };
  if (Error ignored; !files.for_each_entry(keeping.slots, ignored, visit)) return std::nullopt;
  can_punch &= files.punch(wanted, keeping.slots);
  return can_punch ? std::nullopt : std::optional(wanted);
}

}  // namespace nv::store
