// The working copy: the volatile, shared state of persistent memory, and each thread's view of it.
//
// It is one sparse memfd. What the image holds is loaded a chunk at a time, when some thread first touches
// it, and a view is PROT_NONE there until its own thread does.
#pragma once

#include "commit/state.h"

namespace nv::commit {

// What the memfd holds, by offset. The parts that threads map lie at the same distances from kMapped.
constexpr size_t kPagesOffset = 0;
constexpr size_t kShadowIndexOffset = 3 * kTiB / 2;
constexpr size_t kVersionsOffset = 3 * kTiB;
constexpr size_t kShadowFlagsOffset = kVersionsOffset + 4 * kGiB;
constexpr size_t kFingerprintsOffset = 4 * kTiB;
constexpr size_t kSavedPagesOffset = 5 * kTiB;
constexpr Address kMapped = store::kBase + 2 * kTiB;
constexpr Address kLogMapping = store::kBase + 6 * kTiB;

NV_EXTERN os::Immortal<os::File> working_file;

constexpr size_t offset_of(Address address) { return address - store::kBase; }
inline Page& view_page(PageIndex page) { return *at<Page>(store::address_of_page(page)); }
inline Page& working_page(PageIndex page) { return at<Page>(kMapped + kPagesOffset)[page]; }
// Counts the merges into a page.
inline std::atomic<uint32_t>& version_of(PageIndex page) {
  return at<std::atomic<uint32_t>>(kMapped + kVersionsOffset)[page];
}

// Fits the space to the limit on address space.
void size_space();
ByteRange log_mapping();
// Fails if the program has mapped something where persistent memory must lie.
bool check_addresses(const char* path, store::Error& error);
bool create_working_copy(store::Error& error);
// Once nothing more can fail: notes what there is to load from the image.
void lay_out_working_copy();

// The part of an area that is in use.
ByteRange used_part(size_t area);

// For each thread: whether it has mapped its view, and all else.
NV_EXTERN bool has_view;
NV_EXTERN bool has_shared_parts;
// Maps the calling thread's view, and all else that it needs.
void map_view();
inline void ensure_view() {
  if (!has_view) map_view();
}
// Gives the whole view its resting protection: read-only where this thread has loaded, or needs not.
void protect_view();

// Loads the range, and makes it readable to this thread. Returns whether any of it was not.
bool make_readable(ByteRange range);
// Loads all but the chunks that lie wholly in the range, whose contents are no longer wanted.
void drop_from_image(ByteRange range);

// Within the thread's fences. Ends the program if this fails, as it does when the kernel's limit on mappings
// is reached.
void protect(ByteRange range, int protection);

// In a forked child.
void unmap_working_copy();

}  // namespace nv::commit
