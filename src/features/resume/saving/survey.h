// Finding out which pages of the job's memory are suspect.
#pragma once

#include "features/resume/saving/chunk_table.h"
#include "features/resume/saving/tracking.h"

namespace nv::resume {

class Survey {
 public:
  explicit Survey(ChunkTable& table) : table_(table) {}

  // Every page that differs from what is stored, or comes to while this runs, is suspect after this call or
  // the next. The caller clears that only after reading the page.
  void take();
  // The chunks that have data, in order.
  std::span<const ChunkIndex> chunks() const { return {chunks_.begin(), chunks_.size()}; }

  // Where the chunk's mappable pages can be read, or null. That takes half as long as copying them.
  const store::Page* window_on(ChunkIndex index);

 private:
  static constexpr size_t kWindowSize = 64 * kMiB;

  void choose_ranges();
  // Calls visit(state, pages) for each chunk that overlaps one of the ranges.
  template <class Visit>
  void for_each_part(std::span<const ByteRange> ranges, Visit visit);

  ChunkTable& table_;
  Tracker tracker_;
  UnmappedWrites unmapped_;
  os::ScopedArray<ChunkIndex> chunks_;
  os::ScopedArray<ByteRange> watched_;
  os::ScopedArray<ByteRange> scanned_;
  os::HashMap<Address> windows_;
  size_t window_count_ = 0;
};

}  // namespace nv::resume
