// The calling thread's mappings of segments, and moving them. For the files of this folder.
#pragma once

#include "commit/segments/extents.h"
#include "process/keys.h"

namespace nv::commit {

struct SegmentMapping {
  SegmentId segment;  // 0 if the slot is free.
  uint32_t generation;
  Address view;
  size_t size;  // What is mapped. In the window it grows with what the thread touches.
  // Where the view lies while it is hidden, and a file's always. With private pages, the working copy
  // follows.
  ByteRange berth;
  process::ProtectionKey key;
  int resting;  // The protection of what has not been opened: PROT_NONE until all is loaded.
  bool is_shown;
  bool is_writable;
  bool was_written;  // With private pages: it may have open pages or unpublished changes.
  bool is_split;     // Otherwise than by those.
  int reach_bits;    // While it rests at PROT_NONE, a fault makes this many extents readable, as a power of
                     // two.
  os::Array<uint64_t> readable;
  uint64_t last_shown;

  ByteRange range() const { return ByteRange::sized(view, size); }
  ByteRange offsets_of(ByteRange part) const { return {part.begin - view, part.end - view}; }
  Address working_copy() const { return berth.begin + size; }
};

[[noreturn]] void refuse_segment_mapping(long error);

// Free slots included. A mapping stays in its slot.
std::span<SegmentMapping> all_mappings();
// Null if the thread has not mapped it.
SegmentMapping* find_mapping(SegmentId segment);

// Maps at least that much of the segment, if it is not. Returns null if there is no room.
SegmentMapping* show_mapping(SegmentId segment, Address address, size_t size, bool is_writable);
void hide_mapping(SegmentMapping& mapping);
// Of one that is shown. No page closes.
void grow_mapping(SegmentMapping& mapping, size_t size);
// Shown or hidden, for the sake of its working copy.
SegmentMapping& mapping_covering(SegmentId segment, size_t size);
void remove_mapping(SegmentMapping& mapping);

// Makes it one mapping again.
void rest_mapping(SegmentMapping& mapping);
// Counts a mapping that opening a part of it may have added.
void note_split(SegmentMapping& mapping);
// Rests them all if that count nears the kernel's limit. Returns whether it did.
bool limit_splits();

// While one exists, the runtime can reach the working copies of hidden segments.
class Unlocked {
 public:
  Unlocked() { set(true); }
  ~Unlocked() { set(false); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  static void set(bool unlocked);
};

// In a new process, which has inherited none.
void forget_mappings();

}  // namespace nv::commit
