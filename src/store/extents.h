// The `extents` area, which holds segments: memories that have no addresses of their own.
//
// A segment is sparse, and is given an extent for each chunk of it that has ever been written. The first of
// every kExtentsPerTable extents is a table, which says whose each of them is.
#pragma once

#include "store/format.h"

namespace nv::store {

// Never 0.
using SegmentId = uint32_t;
using ExtentIndex = uint32_t;

// The features divide the numbers below this among them.
constexpr SegmentId kSegmentLimit = (1 << 20) + (1 << 16) + 1024;
constexpr size_t kLargestSegment = 2 * kTiB;

constexpr size_t kExtentSize = 256 * kKiB;
constexpr PageIndex kExtentPages = kExtentSize / kPageSize;
constexpr ExtentIndex kMaxExtents = kExtentsSize / kExtentSize;
constexpr PageIndex kFirstExtentPage = page_of(kAreas[kExtentArea].range.begin);

struct ExtentRecord {
  SegmentId segment;  // 0 for a table, and for a free extent, which holds zeros.
  uint32_t chunk;     // Its offset in the segment, in extents.

  constexpr bool is_plausible() const {
    return segment < kSegmentLimit && chunk < kLargestSegment / kExtentSize;
  }
};
constexpr ExtentIndex kExtentsPerTable = kExtentSize / sizeof(ExtentRecord);

constexpr bool is_in_extent(PageIndex page) { return page >= kFirstExtentPage; }
constexpr ExtentIndex extent_of(PageIndex page) { return (page - kFirstExtentPage) / kExtentPages; }
constexpr PageIndex first_page_of(ExtentIndex extent) { return kFirstExtentPage + extent * kExtentPages; }
constexpr ByteRange range_of_extent(ExtentIndex extent) {
  return ByteRange::sized(address_of_page(first_page_of(extent)), kExtentSize);
}

constexpr bool is_table(ExtentIndex extent) { return extent % kExtentsPerTable == 0; }
constexpr ExtentIndex table_of(ExtentIndex extent) { return extent - extent % kExtentsPerTable; }
constexpr Address address_of_extent_record(ExtentIndex extent) {
  return range_of_extent(table_of(extent)).begin + extent % kExtentsPerTable * sizeof(ExtentRecord);
}

}  // namespace nv::store
