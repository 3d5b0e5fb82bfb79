// The working copy: the volatile, shared state of persistent memory, and each thread's view of it.
//
// It is one sparse memfd. What the image holds is loaded a chunk at a time, when some thread first touches
// it, and a view is PROT_NONE there until its own thread does.
#pragma once

#include "commit/state.h"
#include "os/immortal.h"
#include "store/extents.h"

namespace nv::commit {

// What the memfd holds, by offset. The parts that threads map lie at the same distances from mapped_parts.
constexpr size_t kPagesOffset = 0;
constexpr size_t kProxyIndexOffset = 3 * kTiB / 2;
constexpr size_t kVersionsOffset = 3 * kTiB;
constexpr size_t kProxyDirectoryOffset = kVersionsOffset + 16 * kGiB;
constexpr size_t kFingerprintsOffset = 4 * kTiB;
constexpr size_t kSavedPagesOffset = 5 * kTiB;  // Segments follow; see extents.h.
// It is chosen at random, as the log's address is.
NV_EXTERN Address mapped_parts;

NV_EXTERN os::Immortal<os::File> working_file;

constexpr size_t offset_of(Address address) { return address - store::kBase; }
// The first needs the page's segment to be mapped.
Address view_of_extent_page(PageIndex page);
Address working_copy_of_extent_page(PageIndex page);
inline Address view_of(PageIndex page) {
  return store::is_in_extent(page) ? view_of_extent_page(page) : store::address_of_page(page);
}
inline Page& view_page(PageIndex page) { return *at<Page>(view_of(page)); }
inline Page& working_page(PageIndex page) {
  return store::is_in_extent(page) ? *at<Page>(working_copy_of_extent_page(page))
                                   : at<Page>(mapped_parts + kPagesOffset)[page];
}
// Whether the page follows the one before it in the view too.
constexpr bool follows_in_view(PageIndex page) {
  return page != 0 && !(store::is_in_extent(page) && page % store::kExtentPages == 0);
}
// Counts the merges into a page.
inline std::atomic<uint32_t>& version_of(PageIndex page) {
  return at<std::atomic<uint32_t>>(mapped_parts + kVersionsOffset)[page];
}

// Visits ranges that cover all but the holes of these offsets in the file.
template <class Visit>
void for_each_working_data(ByteRange offsets, Visit visit) {
  const auto next = offsets.size() > 16 * kMiB ? &os::File::next_data : &os::File::from_next_data;
  for (ByteRange data{0, offsets.begin}; !(data = (*working_file.*next)({data.end, offsets.end})).empty();)
    visit(data);
}

// Fits the space to the limit on address space.
void size_space();
inline bool has_limited_addresses() { return space.size() < store::kSpaceSize; }
ByteRange log_mapping();
bool is_unmapped(ByteRange range);
// Fails if the program has mapped something where persistent memory must lie.
bool check_addresses(const char* path, store::Error& error);
bool create_working_copy(store::Error& error);
// Once nothing more can fail: notes what there is to load from the image.
void lay_out_working_copy();

// The part of an area that is in use.
ByteRange used_part(size_t area);
// What the image had of extents when the store was attached.
NV_EXTERN size_t stored_extents_size;
void extend_extents(store::ExtentIndex count);

// For each thread: whether it has mapped its view, and all else.
NV_EXTERN bool has_view;
NV_EXTERN bool has_shared_parts;
// Maps the calling thread's view, and all else that it needs.
void map_view();
inline void ensure_view() {
  if (!has_view) map_view();
}
void map_part(size_t offset, size_t size);
// For PagePolicy::map_view(). The first maps with no access, and the second gives what has been loaded.
void map_part_of_view(ByteRange range, int flags);
void finish_view();
// A private mapping that has never been writable and written does not merge again after mprotect splits it.
// This writes to one page, and leaves the protection to be set. It fails where the kernel does not
// overcommit.
bool prime_private_view(ByteRange range, Address page);
// Gives the whole view its resting protection: read-only where this thread has loaded, or needs not.
void rest_view();

// These end the program if a call on the file has failed.
void check_loading(long result);
void check_copying(long result);
// Where the file has a range of the store's addresses, which lies in one area or extent.
ByteRange file_offsets_of(ByteRange place);

// For the 256 KiB from a page.
void load_piece(PageIndex first);
// For the flusher too.
void load_range(ByteRange range);
// Loads the range, and makes it readable to this thread. Returns whether any of it was not.
bool make_readable(ByteRange range);
// Loads all but the chunks that lie wholly in the range, whose contents are no longer wanted.
void drop_from_image(ByteRange range);

// Within the thread's restrictions. Ends the program if this fails, as it does when the kernel's limit on
// mappings is reached.
void protect(ByteRange range, int protection);

// What the thread sees in the range, which the file has at that offset, as memory that a forked child
// inherits.
std::byte* copy_for_fork(ByteRange range, size_t offset);
// In a forked child.
void install_fork_copy(std::byte* copy, ByteRange range);
void unmap_working_copy();

}  // namespace nv::commit
