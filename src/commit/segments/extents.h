// Which extents each segment has, and what they hold: tables that all threads share.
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
  std::atomic<uint8_t> reserved;     // See disk_space.cpp, for the next too.
  std::atomic<uint64_t> reserved_pages;

  size_t offset() const { return chunk.load(std::memory_order_relaxed) * kExtentSize; }
};

struct Segment {
  size_t size;  // 0 unless it is defined.
  size_t metadata_size;
  const SegmentKind* kind;
  std::atomic<uint32_t> generation;  // Counts the segments that have had its id.
  std::atomic<ExtentIndex> extents;
  uint32_t stored;  // How many of them came from an earlier run, and how many of those have yet to be loaded.
  std::atomic<uint32_t> unloaded;
};

struct ExtentTables {
  Extent* extents;
  Segment* segments;
  std::atomic<ExtentIndex>* buckets;
  // Twice the number of segments destroyed, and odd while one is going. Extents change hands only then.
  std::atomic<uint64_t> destructions;
  os::Lock lock;  // Guards all changes to the tables. It comes before the log's lock.
  ExtentIndex used;
  ExtentIndex first_free;
  os::Lock loading_locks[16];
  // With a source: how many extents are made up, from the last one down, and whether `next` is out of date.
  ExtentIndex made_up;
  bool has_broken_lists;

  // An heir goes on with the rest.
  void forget_free_extents() { first_free = 0; }
};
NV_EXTERN ExtentTables extent_tables;

inline Extent& extent_entry(ExtentIndex extent) { return extent_tables.extents[extent]; }
inline Segment& segment_entry(SegmentId segment) { return extent_tables.segments[segment]; }
// Of a segment that has been defined.
inline const SegmentKind& kind_of(SegmentId segment) { return *segment_entry(segment).kind; }

// For a page in the area of extents.
inline Extent& extent_holding(PageIndex page) { return extent_entry(store::extent_of(page)); }

constexpr size_t file_offset_of_segment(SegmentId segment) {
  return 64 * kTiB + segment * store::kLargestSegment;
}
// After the last segment, the file has room for what a kind must share with other processes.
constexpr size_t kWorkingFileSize = file_offset_of_segment(store::kSegmentLimit) + 4096 * kTiB;
// Where the working copy's file has the page, of any area.
size_t file_offset_of(PageIndex page);

// Reserves the tables, and reads them from the image.
bool start_extents(store::Error& error);
// The most that there can be. The tables shrink with the limit on address space, as the heap does.
ExtentIndex most_extents();

// The extent for an offset in a segment, or 0.
ExtentIndex find_extent(SegmentId segment, size_t offset);
// The same, but it assigns one if need be. The page policy logs that, or else `log`.
using WordLogger = void (*)(Address, uint64_t);
ExtentIndex take_extent(SegmentId segment, size_t offset, WordLogger log = nullptr);
void load_extent(ExtentIndex extent);
// For multiples of 64 KiB within the extent, given by their addresses in the area.
void discard_in_extent(ByteRange range);

// For source.cpp. The first takes a range of the area, and the second must follow.
void reload_extents(ByteRange range);
void list_extents_again();

// Calls visit(extent, its part of the offsets) for those that the segment has there.
template <class Visit>
void for_each_extent(SegmentId segment, ByteRange offsets, Visit visit) {
  constexpr size_t kLongestSearch = 256 * kMiB;
  const auto visit_part = [&](ExtentIndex extent) {
    const ByteRange part = ByteRange::sized(extent_entry(extent).offset(), kExtentSize) & offsets;
    if (!part.empty()) visit(extent, part);
  };
  if (offsets.size() > kLongestSearch) {
    for (ExtentIndex extent = segment_entry(segment).extents; extent != 0; extent = extent_entry(extent).next)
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
