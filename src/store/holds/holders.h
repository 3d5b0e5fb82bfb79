// Finding out who holds which epochs of a store.
#pragma once

#include "store/holds/kept_files.h"
#include "store/holds/snapshot_files.h"

namespace nv::store {

struct Holder {
  Epoch epoch;
  pid_t pid;        // 0 for a snapshot.
  bool is_durable;  // It is a snapshot, or is becoming one.

  uint64_t lock_byte() const;
  auto operator<=>(const Holder&) const = default;
};

class Holders {
 public:
  // Adds a mirror's. It misses none that has shown itself before the call, and lasts until its end.
  bool add(const KeptFiles& files, Error& error);
  // Only those who have a lock.
  bool add_locks(const KeptFiles& files, Error& error);
  // Drops the readers of earlier epochs, and all of this epoch or later ones.
  void keep_only(Epoch oldest_reader, Epoch end);

  // By epoch.
  std::span<const Holder> all() const { return {holders_.begin(), holders_.size()}; }
  // Those of an epoch from `first` to `last`.
  std::span<const Holder> between(Epoch first, Epoch last) const;
  std::span<const Holder> covered_by(const KeptEntry& entry) const {
    return between(entry.first, entry.last);
  }

 private:
  void sort();

  os::ScopedArray<Holder> holders_;
};

inline bool has_durable(std::span<const Holder> holders) {
  return std::ranges::any_of(holders, &Holder::is_durable);
}

// Gives back the disk space of the slots that no holder needs. It leaves the index alone, so anybody may do
// it at any time, with LockByte::kSlots. Returns how many slots are still wanted, if the file system cannot
// make holes.
std::optional<SlotIndex> punch_unheld(const KeptFiles& files, const Keeping& keeping, const Holders& holders);

}  // namespace nv::store
