// Serving the calling thread's accesses to segments. For src/commit.
#pragma once

#include "commit/segments/segment_mappings.h"

namespace nv::commit {

// Asks the kind that has the range's start, if any.
Reached reach_segment(ByteRange range, Access access);
// For an allocator's own blocks, in a segment that it has shown.
inline Reached reach_block(ByteRange range) {
  const Reached reached = reach_segment(range, Access::kWrite);
  if (reached.mapping == nullptr) os::fatal("no segment lies at ", os::Hex{range.begin});
  return reached;
}

// The same for a store that takes no fault, as the fault would have done. The range is then readable.
Reached reach_for_writing(ByteRange range, bool is_runtimes);

Placement placement_of(const SegmentMapping& mapping);
// Of the heap, or of a segment that the thread has mapped.
Placement placement_of_page(PageIndex page);
// The address in the area of extents that stands for one in a segment, or 0 if it is not shown.
Address place_in_area(Address address);

// Takes the faults and the buffers of system calls in os::kSegmentZone.
void serve_segment_zone();
// nvwrite(), under a policy with private views. Returns false if the program must make the access itself.
bool write_in_segment(ByteRange range, const std::byte* bytes);

// Calls visit(addresses in the area) for the range's part in each extent, which it assigns if need be.
template <class Visit>
void for_each_place(const Reached& reached, Visit visit) {
  reached.mapping->was_written |= page_policy->logs_releases;
  for (ByteRange left = reached.offsets(); !left.empty();) {
    const ByteRange part{left.begin, std::min(left.end, align_up(left.begin + 1, kExtentSize))};
    visit(in_area(take_extent(reached.mapping->segment, part.begin), part));
    left.begin = part.end;
  }
}

// The same for an allocator's block, in the heap or a segment, where it has extents.
template <class Visit>
void for_each_place_of_block(ByteRange block, Visit visit) {
  if (!is_in_segment_zone(block.begin)) return visit(block);
  const Reached reached = reach_block(block);
  for_each_extent(reached.mapping->segment, reached.offsets(),
                  [&](ExtentIndex extent, ByteRange part) { visit(in_area(extent, part)); });
}

}  // namespace nv::commit
