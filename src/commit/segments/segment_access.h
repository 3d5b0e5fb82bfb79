// Serving the calling thread's accesses to segments. For the files of this folder.
#pragma once

#include "commit/segments/segment_mappings.h"

namespace nv::commit {

NV_EXTERN SegmentClient* segment_client;  // Null until segments have started.

inline bool is_in_segment_zone(Address address) {
  return segment_client != nullptr && os::kSegmentZone.contains(address);
}

// Where the thread may use the range's start in that way: its mapping, and the range cut to the segment's
// end.
struct Reached {
  SegmentMapping* mapping = nullptr;
  ByteRange range;
  bool was_hidden = false;

  ByteRange offsets() const { return mapping->offsets_of(range); }
};
Reached reach_segment(ByteRange range, Access access);
// For an allocator's own blocks, in a segment that it has shown.
inline Reached reach_block(ByteRange range) {
  const Reached reached = reach_segment(range, Access::kWrite);
  if (reached.mapping == nullptr) os::fatal("no space or pool lies at ", os::Hex{range.begin});
  return reached;
}

Territory territory_of(const SegmentMapping& mapping);
// The address in the area of extents that stands for one in a segment, or 0 if it is not shown.
Address place_in_area(Address address);

bool segment_fault(Address address, Access access);
void open_segment_buffer(ByteRange range, Access access);
// With private pages. Returns false if the program must make the access itself.
bool write_in_segment(ByteRange range, const std::byte* bytes);
// With shared pages, after a snapshot.
void protect_segments_again();
void mark_dirty_in_segments(ByteRange range);

}  // namespace nv::commit
