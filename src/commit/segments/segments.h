// Segments: persistent memories without addresses of their own, which each thread shows where it wants them.
//
// A segment is a linear range of the working copy's file, so a thread's view of it is one mapping, which
// mremap moves with its page tables. In the log and the image its pages go by the numbers of their extents.
//
// Invariants:
//   - A view that is hidden has no open page, no unpublished change and one protection throughout.
//   - An extent is given to a segment by a record that always counts, before any record writes to it.
//
// The functions here need a RuntimeScope.
#pragma once

#include "commit/validator.h"
#include "process/zone_owner.h"
#include "store/extents.h"

namespace nv::commit {

using store::SegmentId;

// How os::kSegmentZone is divided. A thread has one segment in the window, and any number in the attach zone.
constexpr ByteRange kWindowZone = ByteRange::sized(os::kSegmentZone.begin, 3 * kTiB / 2);
constexpr ByteRange kVoidZone = ByteRange::sized(kWindowZone.end, kTiB / 2);  // Nothing is ever mapped here.
constexpr ByteRange kBerthZone = ByteRange::sized(kVoidZone.end, 6 * kTiB);
constexpr ByteRange kAttachZone = ByteRange::sized(kBerthZone.end, 8 * kTiB);
constexpr ByteRange kSecretZone{kAttachZone.end, os::kSegmentZone.end};

constexpr size_t kMostAttached = 4096;

// Whole page tables move at once only between addresses that are multiples of what they cover.
constexpr size_t segment_alignment(size_t size) { return size <= 32 * kMiB ? 2 * kMiB : kGiB; }

// The layer above. It is called as a process::Observer is.
class SegmentClient {
 public:
  // For an address in the attach zone that the thread cannot use as it wants: shows a segment there, as far
  // as it may.
  virtual void reveal(Address address) = 0;
  virtual void explain(Address address, process::Access access, os::Text& line) = 0;
  virtual void follow() = 0;
  virtual void thread_started(bool reused) = 0;
  // The thread is exiting, or being sealed.
  virtual void thread_leaving() = 0;
  // In the forking thread while the world is stopped, in the child, and once that has the segments again.
  virtual void forking() {}
  virtual void forked() = 0;
  virtual void inherited() {}

 protected:
  ~SegmentClient() = default;
};

// Call it until it succeeds, once the store is attached or there will be none.
bool start_segments(SegmentClient& client, store::Error& error);
// The same for a user that has nothing to hear. A client may still come later.
bool start_segments(store::Error& error);

// Callers of these four take turns. A segment must be defined in each run before it is used; its size is a
// multiple of the extent size. One for the attach zone is secret: it is hidden at a random address, under a
// key.
void define_segment(SegmentId segment, size_t size, size_t metadata_size, bool is_secret);
// Whether it is neither defined, nor has extents from an earlier run.
bool is_vacant(SegmentId segment);
// No thread may be showing it, and what made it unreachable must have settled.
void destroy_segment(SegmentId segment);
// Of spaces and pools.
void destroy_undefined_segments();

// What the calling thread has in the window, or 0. A new thread starts with its creator's.
NV_EXTERN SegmentId window_segment;
void set_window(SegmentId segment);
bool is_in_any_window(SegmentId segment);
// If it is not 0, the threads that the calling one starts get this instead. Needs no scope.
NV_EXTERN SegmentId childs_window;

// For the attach zone. Showing a segment again changes its address or its protection. Returns false if there
// is no room to hide it.
bool show_segment(SegmentId segment, Address address, bool is_writable);
// `is_requested` says that the thread itself has asked. Returns whether a key has locked it.
bool hide_segment(SegmentId segment, bool is_requested);

// For an address that the calling thread can use.
Territory territory_at(Address address);
// What carries dependence for an object in a segment, wherever that is shown.
Key key_in_segment(SegmentId segment, size_t offset);

// For a range that is shown, and writable. The first writes zeros to whole pages, and costs in proportion to
// the data that they hold. The second is commit::discard().
void clear_in_segment(ByteRange range);
void discard_in_segment(ByteRange range);

}  // namespace nv::commit
