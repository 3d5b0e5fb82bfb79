// The working copy: the volatile, shared state of persistent memory, and each thread's view of it.
//
// It is one sparse memfd. What the image holds is loaded a chunk at a time, when some thread first touches
// it, and a view is PROT_NONE there until its own thread does.
#pragma once

#include <bitset>

#include "commit/state.h"
#include "os/immortal.h"
#include "store/extents.h"

namespace nv::commit {

// What the memfd holds, by offset. The parts that threads map lie at the same distances from mapped_parts.
constexpr size_t kPagesOffset = 0;
constexpr size_t kProxyIndexOffset = 3 * kTiB / 2;
constexpr size_t kVersionsOffset = 3 * kTiB;
constexpr size_t kProxyDirectoryOffset = kVersionsOffset + 16 * kGiB;
constexpr size_t kPolicysOffset = kVersionsOffset + 64 * kGiB;
constexpr size_t kPolicysSize = 128 * kGiB;
constexpr size_t kFingerprintsOffset = 4 * kTiB;
constexpr size_t kSavedPagesOffset = 5 * kTiB;  // Segments follow; see extents.h.

// A forked child lets go of both before the fates are applied, in finish_forking_working_copy().
struct WorkingCopy {
  static constexpr size_t kSmallestChunk = 256 * kKiB;
  // Chunks grow with the image, so that touching them at random cannot exhaust vm.max_map_count.
  static constexpr size_t kMaxHeapChunks = 8192;
  static constexpr size_t kMaxChunks = kMaxHeapChunks + kGiB / kSmallestChunk;

  os::Immortal<os::File> file;
  // These two are chosen at random.
  Address mapped_parts = 0;
  Address log_address = 0;
  std::array<std::atomic<Address>, store::kAreaCount> used_ends{};
  // What the image had when the store was attached.
  std::array<ByteRange, store::kAddressedAreas> stored{};
  size_t stored_extents_size = 0;
  size_t chunk_size = kSmallestChunk;
};
struct OwnView {
  bool is_mapped = false;
  bool has_shared_parts = false;  // All else that the thread maps.
  std::bitset<WorkingCopy::kMaxChunks> readable_chunks{};
  std::array<std::byte*, store::kAddressedAreas> fork_copies{};
};
NV_EXTERN WorkingCopy working_copy;
NV_EXTERN OwnView own_view;
inline constexpr os::Immortal<os::File>& working_file = working_copy.file;
inline constexpr Address& mapped_parts = working_copy.mapped_parts;
inline constexpr bool& has_view = own_view.is_mapped;
inline constexpr bool& has_shared_parts = own_view.has_shared_parts;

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
// A word for each page, which is the policy's. With private pages it counts the merges.
inline std::atomic<uint32_t>& version_of(PageIndex page) {
  return at<std::atomic<uint32_t>>(mapped_parts + kVersionsOffset)[page];
}

inline size_t chunk_of(Address address) { return offset_of(address) / working_copy.chunk_size; }
inline ByteRange range_of_chunk(size_t chunk) {
  return ByteRange::sized(store::kBase + chunk * working_copy.chunk_size, working_copy.chunk_size);
}

template <class Visit>
void for_each_stored_chunk(ByteRange range, Visit visit) {
  for (const ByteRange& part : working_copy.stored) {
    const ByteRange common = part & range;
    if (common.empty()) continue;
    for (size_t chunk = chunk_of(common.begin); range_of_chunk(chunk).begin < common.end; ++chunk)
      visit(chunk);
  }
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
ByteRange log_mapping();
bool is_unmapped(ByteRange range);
// Fails if the program has mapped something where persistent memory must lie.
bool check_addresses(const char* path, store::Error& error);
bool create_working_copy(store::Error& error);
// Once nothing more can fail: notes what there is to load from the image.
void lay_out_working_copy();

// The part of an area that is in use.
ByteRange used_part(size_t area);
void extend_extents(store::ExtentIndex count);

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

// This group is defined in loading.cpp. The first is for the 256 KiB from a page.
void load_piece(PageIndex first);
// Whole pieces, or any pages of a source. Neither this nor the first notes that they are loaded.
void load_place(ByteRange place);
// For the flusher too.
void load_range(ByteRange range);
// Loads some of what threads are about to touch. Returns false if there was nothing to do.
bool read_ahead();
// Loads the range, and makes it readable to this thread. Returns whether any of it was not.
bool make_readable(ByteRange range);
// Loads all but the chunks that lie wholly in the range, whose contents are no longer wanted.
void drop_from_image(ByteRange range);
// For source.cpp.
void reload_chunks(ByteRange range);
void forget_loaded_chunks();

// Within the thread's restrictions. Ends the program if this fails, as it does when the kernel's limit on
// mappings is reached.
void protect(ByteRange range, int protection);

// What the thread sees in the range, which the file has at that offset, as memory that a forked child
// inherits.
std::byte* copy_for_fork(ByteRange range, size_t offset);
// In a forked child.
void install_fork_copy(std::byte* copy, ByteRange range);
// The same two for the areas. In the child, the second also unmaps all else.
void copy_areas_for_fork();
void finish_forking_working_copy(bool in_child);

}  // namespace nv::commit
