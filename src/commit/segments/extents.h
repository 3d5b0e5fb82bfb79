// Which extents each segment has, and what they hold: tables that all threads share. For the files of this
// folder.
#pragma once

#include "commit/segments/segments.h"
#include "commit/state.h"

namespace nv::commit {

using store::ExtentIndex;
using store::kExtentSize;

// Extent 0 is a table, so 0 can end a list.
struct Extent {
  std::atomic<SegmentId> segment;
  std::atomic<uint32_t> chunk;
  std::atomic<ExtentIndex> next_in_bucket;
  ExtentIndex next;  // In its segment, or among the free ones.
  std::atomic<bool> is_unloaded;
  std::atomic<uint8_t> chunk_state;  // See shared_pages.cpp.
  std::atomic<uint8_t> reserved;     // See disk_space.cpp.

  size_t offset() const { return chunk.load(std::memory_order_relaxed) * kExtentSize; }
};

struct Segment {
  size_t size;  // 0 unless it is defined.
  size_t metadata_size;
  bool is_secret;
  std::atomic<uint32_t> generation;  // Counts the segments that have had its id.
  std::atomic<ExtentIndex> extents;
  uint32_t stored;  // How many of them came from an earlier run, and how many of those have yet to be loaded.
  std::atomic<uint32_t> unloaded;
};

NV_EXTERN Extent* extent_table;
NV_EXTERN Segment* segment_table;
// Twice their number, and odd while one is going. Extents change hands only then.
NV_EXTERN std::atomic<uint64_t> segments_destroyed;

// For a page in the area of extents.
inline Extent& extent_holding(PageIndex page) { return extent_table[store::extent_of(page)]; }

constexpr size_t file_offset_of_segment(SegmentId segment) {
  return 64 * kTiB + segment * store::kLargestSegment;
}
// Where the working copy's file has the page, of any area.
size_t file_offset_of(PageIndex page);

// Reserves the tables, and reads them from the image.
bool start_extents(store::Error& error);
// Maps what else the calling thread needs to work on extents.
void map_extent_parts();
void forget_extents();

// The extent for an offset in a segment, or 0.
ExtentIndex find_extent(SegmentId segment, size_t offset);
// The same, but it assigns one if need be. With private pages it logs that with log_word(), or with `log`.
using WordLogger = void (*)(Address, uint64_t);
ExtentIndex take_extent(SegmentId segment, size_t offset, WordLogger log = nullptr);
void load_extent(ExtentIndex extent);
// For multiples of 64 KiB within the extent, given by their addresses in the area.
void discard_in_extent(ByteRange range);

// Calls visit(extent, its part of the offsets) for those that the segment has there.
template <class Visit>
void for_each_extent(SegmentId segment, ByteRange offsets, Visit visit) {
  constexpr size_t kLongestSearch = 256 * kMiB;
  const auto visit_part = [&](ExtentIndex extent) {
    const ByteRange part = ByteRange::sized(extent_table[extent].offset(), kExtentSize) & offsets;
    if (!part.empty()) visit(extent, part);
  };
  if (offsets.size() > kLongestSearch) {
    for (ExtentIndex extent = segment_table[segment].extents; extent != 0; extent = extent_table[extent].next)
      visit_part(extent);
    return;
  }
  for (size_t offset = align_down(offsets.begin, kExtentSize); offset < offsets.end; offset += kExtentSize) {
    if (const ExtentIndex extent = find_extent(segment, offset)) visit_part(extent);
  }
}

inline void load_extents(SegmentId segment, ByteRange offsets) {
  for_each_extent(segment, offsets, [](ExtentIndex extent, ByteRange /*part*/) { load_extent(extent); });
}

// The addresses in the area of offsets that lie in the extent.
inline ByteRange in_area(ExtentIndex extent, ByteRange offsets) {
  return ByteRange::sized(store::range_of_extent(extent).begin + offsets.begin % kExtentSize, offsets.size());
}

}  // namespace nv::commit
