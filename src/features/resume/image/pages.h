// A job's bytes in the store, which takes only the pages that have changed.
//
// The bytes have keys: those of the memfd their offsets, and those of other files numbers above these. Each
// 256 KiB of keys that holds data has a slot of the heap's area. A table of keys leads each group of slots.
#pragma once

#include "os/hash_map.h"
#include "snapshot/changed_pages.h"
#include "snapshot/page_logger.h"
#include "store/store.h"

namespace nv::resume {

constexpr size_t kLargestSavedFile = 16 * kTiB;
constexpr ByteRange kKeysOfMemory{0, size_t{1} << 47};
constexpr ByteRange keys_of_file(size_t number) {
  return ByteRange::sized(kKeysOfMemory.end + number * kLargestSavedFile, kLargestSavedFile);
}

// It belongs to the first process, and is no part of what it saves.
class Pages {
 public:
  struct Tally {
    size_t scanned;  // All three count pages.
    size_t logged;
    size_t added;  // Of those that were logged, the ones that had been zero.
    size_t log_bytes;
    Duration saving;   // All of the time in save().
    Duration logging;  // The part of it that went on the log.
  };

  // Opens and recovers the store that the settings name. Ends the program if it cannot.
  static Pages& open(bool fresh);
  void close();
  store::Store& store() { return store_; }
  bool is_empty() const { return slots_.empty(); }

  // Writes the pages with these keys to a file, from its start, unless they are zero.
  void load(ByteRange keys, int descriptor);
  // Whether the file has that size, and just those pages.
  bool matches(ByteRange keys, int descriptor, size_t size);

  // Once, before the first snapshot.
  void start();
  // A snapshot is all that is saved between these two. It counts once it is committed.
  void begin_snapshot(store::RegionId number);
  void save(int descriptor, ByteRange keys);
  void end_snapshot();
  long commit();
  Tally tally() const;

 private:
  static constexpr size_t kSlotSize = 256 * kKiB;
  static constexpr size_t kSlotPages = kSlotSize / kPageSize;
  static constexpr size_t kGroupSlots = kSlotSize / sizeof(uint64_t);
  static constexpr size_t kWindowSize = 64 * kMiB;

  using ChangedPages = snapshot::ChangedPages<kSlotPages>;

  struct Slot {
    store::RegionId seen_in;
    ChangedPages::Sums sums;
  };

  static store::PageIndex first_page_of(size_t slot);
  void read_tables();
  size_t slot_for(Address key);
  const store::Page* view(int descriptor, ByteRange keys, Address key);
  void save_slot(size_t slot, const store::Page* pages, uint64_t present);

  store::Store store_;
  os::ScopedArray<Slot> slots_;
  os::ScopedArray<uint64_t> entries_;  // For each slot, one more than its first key; or 0.
  os::HashMap<size_t> slots_by_key_;
  os::ScopedArray<size_t> free_slots_;
  os::HashMap<Address> windows_;
  size_t window_count_ = 0;
  os::ScopedArray<store::Page> buffer_;
  snapshot::PageLogger logger_;
  store::RegionId snapshot_ = 0;
  size_t scanned_ = 0;
  size_t added_ = 0;
  Duration saving_{};
};

}  // namespace nv::resume
