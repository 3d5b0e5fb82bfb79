// The calling thread's mappings of segments, and moving them.
#pragma once

#include "commit/segments/extents.h"
#include "process/keys.h"

namespace nv::commit {

struct SegmentMapping {
  SegmentId segment;  // 0 if the slot is free.
  uint32_t generation;
  Address view;
  size_t size;  // What is mapped. Its kind may let it grow with what the thread touches.
  // Where the view lies while it is hidden. Where releases are logged, the working copy follows.
  ByteRange home;
  process::ProtectionKey key;
  int resting;  // The protection of what has not been opened: PROT_NONE until all is loaded.
  bool is_shown;
  bool is_writable;
  bool was_written;  // It may have open pages or unpublished changes.
  bool is_split;     // Something other than open pages has changed the protection of a part.
  // While it rests at PROT_NONE: how many extents a fault makes readable, as a power of two, and a bit for
  // each such part.
  int reach_bits;
  os::Array<uint64_t> readable;
  uint64_t last_shown;

  ByteRange range() const { return ByteRange::sized(view, size); }
  ByteRange offsets_of(ByteRange part) const { return {part.begin - view, part.end - view}; }
  Address working_copy() const { return home.begin + size; }
};

// The calling thread's mapping at the start of a range, and the range cut to the segment's end. There is no
// mapping if the thread may not use it.
struct Reached {
  SegmentMapping* mapping = nullptr;
  ByteRange range;
  bool was_hidden = false;

  ByteRange offsets() const { return mapping->offsets_of(range); }
};

[[noreturn]] void refuse_segment_mapping(long error);
// The size of the home for a mapping of that size.
size_t footprint_of(size_t mapped);
// Maps what else the calling thread needs to work on extents.
void map_extent_parts();

// Free slots included. A mapping stays in its slot.
std::span<SegmentMapping> all_mappings();
// Null if the thread has not mapped it.
SegmentMapping* find_mapping(SegmentId segment);
// Null if no home overlaps the range.
const SegmentMapping* mapping_with_home_in(ByteRange range);

// Maps at least that much of the segment, if it is not. Returns null if there is no room.
SegmentMapping* show_mapping(SegmentId segment, Address address, size_t size, bool is_writable);
void hide_mapping(SegmentMapping& mapping);
// Of one that is shown. No page closes.
void grow_mapping(SegmentMapping& mapping, size_t size);
// Shown or hidden, for the sake of its working copy.
SegmentMapping& mapping_covering(SegmentId segment, size_t size);
void remove_mapping(SegmentMapping& mapping);

// Publishes and closes what the thread has written there; see PagePolicy::close_segment().
void close_written(SegmentMapping& mapping, bool may_end);
// Makes it one mapping again.
void rest_mapping(SegmentMapping& mapping);
// Counts a mapping that opening a part of it may have added.
void note_split(SegmentMapping& mapping);
// Rests them all if that count nears the kernel's limit. Returns whether it did.
bool limit_splits();

// While one exists, the runtime can reach the working copies of hidden segments.
class Unlocked : os::Pinned {
 public:
  Unlocked() { set(true); }
  ~Unlocked() { set(false); }

 private:
  static void set(bool unlocked);
};

// In a new process, which has inherited none.
void forget_mappings();

}  // namespace nv::commit
