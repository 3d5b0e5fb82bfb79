// A job's bytes in the store: loading them, and committing those that have changed.
#pragma once

#include "features/resume/image/keys.h"
#include "features/resume/saving/saver.h"
#include "features/resume/stored/slot_file.h"
#include "snapshot/page_logger.h"
#include "store/store.h"

namespace nv::resume {

// It belongs to the first process, and is no part of what it saves.
class Pages {
 public:
  // Of a commit.
  struct Tally {
    size_t stored;  // These three count pages.
    size_t changed;
    size_t added;
    size_t bytes;  // All that it wrote.
  };

  // Opens and recovers the store that the settings name. Ends the program if it cannot.
  static Pages& open(bool fresh);
  void close();
  store::Store& store() { return store_; }
  bool is_empty() const { return store_.directory().superblock().area_sizes[store::kHeapArea] == 0; }

  // This group is for before the first snapshot, and takes keys in whole chunks.
  // Writes the verified pages to a file, unless they are zero. The first key goes to `offset`.
  bool load(ByteRange keys, int descriptor, size_t offset, store::Error& error);
  // The same, to its start. Refuses the resume if it cannot.
  void load(ByteRange keys, int descriptor);
  // Lets the disk begin on them.
  void expect(ByteRange keys) const;
  // The first of the keys at which a chunk is stored, or their end.
  Address next_stored(ByteRange keys) const;
  // Whether the file has that size, and just those pages.
  bool matches(ByteRange keys, int descriptor, size_t size);

  // This group is for kept commits. The first two tell of the last commit, until the saver is used again.
  uint64_t epoch() const { return table_.map().epoch(); }
  std::span<const store::Page> map() const { return table_.map().pages(); }
  // Before the saver is used.
  void hold_slots_of(std::span<const store::Page> map);
  // Frees the slots that only earlier commits have.
  void release_before(uint64_t epoch);
  // The first takes an earlier map in memory, and the second makes it the store's. Both refuse the resume if
  // they cannot, as the first does if any page is damaged.
  void replace_map(std::span<const store::Page> map);
  void commit_replaced_map();

  // Once, before the first snapshot.
  void start();
  Saver& saver() { return saver_; }
  // Once the saver has written its copies.
  bool commit(uint64_t epoch, store::Error& error);
  const Tally& tally() const { return tally_; }
  // With a replica, looks after both mirrors for a moment. Returns whether it should be called again at once.
  bool tend();

 private:
  void read_map();
  void index_map();
  void start_log();
  std::span<const ChunkIndex> stored_in(ByteRange keys) const;
  void advise(ByteRange keys, int advice) const;
  ChunkPages buffer() const { return ChunkPages(buffer_.begin(), kChunkPages); }
  void log_map(uint64_t epoch);
  void scrub_some();

  store::Store store_;
  ChunkTable table_;
  Saver saver_{table_, store_.mirrors()};
  os::ScopedArray<ChunkIndex> by_key_;  // The chunks that were stored when it was opened.
  os::ScopedArray<uint64_t> map_sums_;  // Of each page of the map, as it was last logged.
  os::ScopedArray<store::Page> buffer_{kChunkPages};
  snapshot::PageLogger logger_;
  Tally tally_{};
  uint64_t bytes_before_ = 0;
  ChunkIndex scrub_cursor_ = 0;
  Duration next_scrub_{};
  bool has_reported_loss_ = false;
};

}  // namespace nv::resume
