// Segments: persistent memories beside the heap, which have no addresses of their own. A feature defines
// them, and its SegmentKind says where each thread sees them and who may reach them.
//
// A segment is a linear range of the working copy's file, so a thread's view of it is one mapping. The view
// is either shown, where the program uses it, or hidden at its home; mremap moves it between the two with its
// page tables. Both addresses are multiples of the extent size. In the log and the image its pages go by the
// numbers of their extents.
//
// Invariants:
//   - A view that is hidden has no open page, no unpublished change and one protection throughout.
//   - An extent is given to a segment by a record that always counts, before any record writes to it.
//
// The functions here need a RuntimeScope. A kind's own code also uses segment_mappings.h and extents.h.
#pragma once

#include "commit/segments/segment_kind.h"
#include "os/memory.h"
#include "os/observers.h"

namespace nv::commit {

// How many segments a thread can show at once, of all kinds together.
constexpr size_t kMostShown = 6144;

// The addresses by which restrictions and the flusher know a segment's bytes begin here.
constexpr Address kSegmentBase = os::kSegmentZone.begin;

// Whole page tables move at once only between addresses that are multiples of what they cover.
constexpr size_t segment_alignment(size_t size) { return size <= 32 * kMiB ? 2 * kMiB : kGiB; }

// Call it until it succeeds, once the store is attached or there will be none.
bool start_segments(store::Error& error);

struct SegmentRegistry {
  bool is_started;
  os::Observers<const SegmentKind> kinds;
};
NV_EXTERN SegmentRegistry segment_registry;

// These two need no scope.
inline bool has_segments() { return segment_registry.is_started; }
inline bool is_in_segment_zone(Address address) {
  return has_segments() && os::kSegmentZone.contains(address);
}

// Callers of these four take turns for each range of ids. A segment must be defined in each run before it is
// used. Its size is a multiple of the extent size, and it starts with `metadata_size` bytes that belong to an
// allocator. The validator checks no segment without those.
void define_segment(SegmentId segment, const SegmentKind& kind, size_t size, size_t metadata_size);
// Whether it is neither defined, nor has extents from an earlier run.
bool is_vacant(SegmentId segment);
// No thread may be showing it, and what made it unreachable must have settled.
void destroy_segment(SegmentId segment);
void destroy_undefined_segments(SegmentId first, SegmentId end);

// Shows all of it to the calling thread. Showing it again changes its address or its protection. Returns
// false if it can have no home.
bool show_segment(SegmentId segment, Address address, bool is_writable);
// `is_requested` says that the thread itself has asked. Returns whether a key has locked it.
bool hide_segment(SegmentId segment, bool is_requested);

// As SegmentKind::find(), for any address. The segment is 0 if there is none.
Placement find_placement(Address address);
// What carries dependence for an object in a segment, wherever that is shown.
Key key_in_segment(SegmentId segment, size_t offset);

// For a range that is shown, and writable. The first writes zeros to whole pages, and costs in proportion to
// the data that they hold. The second is commit::discard().
void clear_in_segment(ByteRange range);
void discard_in_segment(ByteRange range);

// The rest is for src/commit.
// Has segments follow threads and forks.
void add_segment_observer();
// The calling thread is exiting, or else is being confined.
void leave_segments(bool is_exiting);
// In an heir, which has its parent's tables.
void restart_segments();

}  // namespace nv::commit
