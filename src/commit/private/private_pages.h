// The private page policy: the NVthreads protocol of release and acquire.
#pragma once

#include "commit/state.h"
#include "store/extents.h"
#include "store/log/change.h"

namespace nv::commit {

constexpr Key kNoKey = 0;
constexpr Key key_of_thread(process::ThreadIndex thread) { return 1 + Key{thread}; }

enum class Then : uint8_t {
  kStaysOpen,   // What is published counts only if a later release ends the region.
  kEndsIfSeen,  // The same, or as soon as another thread acquires it.
  kEnds,
};

NV_EXTERN bool is_comparing;  // For each thread.

void start_private_pages(os::Simd simd);

// Whether a release now would have anything to do, and what it would do to the thread's region.
inline bool has_releases() { return policy == Policy::kPrivate && (self.interest & process::kReleases) != 0; }
Then what_release_does();

// Logs and merges the thread's changes, and makes the key carry what the thread depends on.
void release(Key key, Then then);
// After a release that ended a region: syncs if SYNC=unlock asks for that, and waits as the log's size
// requires. Returns false if it should have made the region durable, and could not. Needs no scope.
bool finish_release();
// Publishes all changes without ending anything, and closes every page.
void spill();
// Publishes all changes without ending anything or inspecting them.
void publish_undoing();
// As spill(), for the pages of one segment. With `may_end`, the thread is between two steps of its own
// choosing.
void close_segment(store::SegmentId segment, bool may_end);

bool private_fault(Address address, Access access);
// For a page that is readable. Returns false if it was open.
bool open_for_write(PageIndex page);
void begin_private_buffers();
void open_private_buffer(ByteRange range, Access access);
// These three take addresses of any area. The first needs them to be readable.
void write_private(ByteRange range, const std::byte* bytes);
void discard_private(ByteRange range);
// Logs it as a record that always counts, and merges nothing.
void log_word(Address address, uint64_t word);
long sync_private();
// For a thread that has released. Returns 0 once all that it wrote or saw is durable, -EBUSY if it still
// depends on an open region after that time, or the log's error. With `hastens`, new regions are held back.
long try_to_sync_private(Duration patience, bool hastens);
bool depends_on_region_of(process::ThreadIndex thread);

// Logs and merges pages that were written before the store was attached.
void adopt_private(PageIndex first, std::span<const Page> pages);
// Applies the thread's unpublished changes to a copy of the working copy's range.
void overlay_own_changes(ByteRange range, std::byte* copy);

// Adds up what the function gives for each of those changes.
using Weigher = uint64_t (*)(PageIndex index, const Page& page, uint64_t lines,
                             const store::ByteMasks& masks);
uint64_t weigh_unpublished(Weigher weigh);

// Makes the thread depend on what the key carries, and refreshes nothing.
void depend_on(Key key);
void forget_dependence(Key key);
// Gives up on hastening a chain of regions that has not come to an end.
void stop_hastening();

// In a new thread whose process has an earlier thread's view; in any other; and in a forked child.
void resume_private_thread();
void reset_private_thread();
void reset_private_pages();

}  // namespace nv::commit
