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

Placement placement_of(const SegmentMapping& mapping);
// The address in the area of extents that stands for one in a segment, or 0 if it is not shown.
Address place_in_area(Address address);

// Takes the faults and the buffers of system calls in os::kSegmentZone.
void serve_segment_zone();
// nvwrite(), under a policy that logs releases. Returns false if the program must make the access itself.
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

}  // namespace nv::commit
