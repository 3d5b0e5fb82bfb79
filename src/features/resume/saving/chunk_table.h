// The map of the job's pages as the next commit will have it, and what is known of each page besides.
#pragma once

#include <optional>

#include "features/resume/saving/slots.h"
#include "os/files/file.h"
#include "os/hash_map.h"

namespace nv::resume {

using ChunkIndex = uint32_t;

struct ChunkState {
  PageMask stored;
  PageMask fresh;     // Its slot is in no commit.
  PageMask suspect;   // It may differ from what is stored.
  PageMask likely;    // It very likely does, so it is copied without being summed first.
  PageMask hot;       // It changes too often to be written before a pause.
  PageMask mappable;  // It is no hole, which reading it through a mapping would fill.
  uint64_t seen_in;   // The last search that found data in it.
  bool is_tracked;    // The next survey will tell which pages have been written.
};

// A file, and the keys of its bytes.
struct Source {
  const os::File& file;
  ByteRange keys;
};

class ChunkTable {
 public:
  JobMap& map() { return map_; }
  const JobMap& map() const { return map_; }
  Slots& slots() { return slots_; }
  // Once the map has been read. Returns false if it makes no sense.
  bool adopt_map();

  const StoredChunk& operator[](ChunkIndex index) const { return map_.chunks()[index]; }
  ChunkState& state(ChunkIndex index) { return states_[index]; }
  std::optional<ChunkIndex> find(Address key) const;
  size_t stored_pages() const { return stored_pages_; }

  // Lists the chunks in which the source has data, in order. All of one that is new is suspect.
  void search(const Source& source, os::Array<ChunkIndex>& found);
  uint64_t searches() const { return searches_; }
  // Forgets the chunks with these keys that only so many searches, and none since, have found.
  void drop_unseen(ByteRange keys, uint64_t searches);

  // The page has changed. Unless the sum is 0, it has a new slot, which the caller fills.
  void replace(ChunkIndex index, size_t page, uint64_t sum);
  // The map has been committed.
  void end_epoch(uint64_t epoch);

 private:
  ChunkIndex find_or_add(Address key);

  JobMap map_;
  os::ScopedArray<ChunkState> states_;
  os::HashMap<ChunkIndex> by_key_;  // One more than the index, or 0.
  os::ScopedArray<ChunkIndex> unused_;
  Slots slots_;
  size_t stored_pages_ = 0;
  uint64_t searches_ = 0;
};

}  // namespace nv::resume
