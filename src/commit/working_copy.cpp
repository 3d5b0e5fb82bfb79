#include "commit/working_copy.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <bit>

#include "commit/huge_pages.h"
#include "commit/key_protection.h"
#include "commit/segments/extents.h"
#include "commit/segments/restrictions.h"
#include "commit/source.h"
#include "commit/substitute.h"
#include "os/random.h"

namespace nv::commit {

NV_SHARED_STATE(WorkingCopy, working_copy, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_THREAD_STATE(OwnView, own_view, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

using store::kAreas;
using store::kBase;

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr size_t kSmallestChunk = WorkingCopy::kSmallestChunk;
constexpr size_t kGrowthStep = 4 * kMiB;

void check_mapping(long result) {
  if (os::failed(result)) os::fatal("cannot map persistent memory (see ulimit -v): ", os::Errno{result});
}

}  // namespace

void check_loading(long result) {
  if (result != 0) os::fatal("cannot load persistent memory: ", os::Errno{result});
}

void check_copying(long result) {
  if (os::failed(result)) os::fatal("cannot copy persistent memory: ", os::Errno{result});
}

ByteRange file_offsets_of(ByteRange place) {
  return ByteRange::sized(file_offset_of(store::page_of(place.begin)) + place.begin % kPageSize,
                          place.size());
}

void map_part_of_view(ByteRange range, int flags) {
  check_mapping(
      working_file->map(range.begin, range.size(), PROT_NONE, flags, kPagesOffset + offset_of(range.begin)));
  os::sys(SYS_madvise, range.begin, range.size(), MADV_DONTDUMP);
}

void map_part(size_t offset, size_t size) {
  size = align_up(size, kPageSize);
  check_mapping(
      working_file->map(mapped_parts + offset, size, kReadWrite, MAP_SHARED | MAP_FIXED_NOREPLACE, offset));
  os::sys(SYS_madvise, mapped_parts + offset, size, MADV_DONTDUMP);
}

bool prime_private_view(ByteRange range, Address page) {
  if (os::sys(SYS_mprotect, range.begin, range.size(), kReadWrite) != 0) return false;
  *at<volatile char>(page) = 0;
  os::sys(SYS_madvise, page, kPageSize, MADV_DONTNEED);
  return true;
}

void size_space() {
  rlimit limit{};
  os::sys(SYS_getrlimit, RLIMIT_AS, &limit);
  // The view, the working copy and the proxy index each take this much, and the program needs its share.
  const size_t share = align_down(limit.rlim_cur / 6, 64 * kMiB);
  space = ByteRange::sized(kBase, std::clamp(share, kGiB + 64 * kMiB, store::kSpaceSize));
}

ByteRange log_mapping() {
  return ByteRange::sized(working_copy.log_address, std::min(space.size() / 4, store::kMaxLogSize));
}

// The kernel looks for an overlap before it looks at ulimit -v.
bool is_unmapped(ByteRange range) {
  const long result = os::sys(SYS_mmap, range.begin, range.size(), PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
  if (!os::failed(result)) os::sys(SYS_munmap, range.begin, range.size());
  return result != -EEXIST;
}

bool check_addresses(const char* path, store::Error& error) {
  process::catch_up_mappings();
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    const bool is_last = area + 1 == store::kAddressedAreas;
    const Address zone_end = used_part(area).empty() ? os::kPersistentZone.end : kClientZone;
    if (is_unmapped({used_part(area).end, is_last ? zone_end : kAreas[area].range.end})) continue;
    return error.set(EADDRINUSE, "cannot open the store ", path,
                     ": the program has mapped something between ", os::Hex{os::kPersistentZone.begin},
                     " and ", os::Hex{os::kPersistentZone.end}, ", where persistent memory must lie");
  }
  return true;
}

void peek(ByteRange range, void* copy) {
  if (substitute != nullptr) return void(std::memcpy(copy, at(range.begin), range.size()));
  working_file->read_padded(copy, range.size(), offset_of(range.begin));
}

bool create_working_copy(store::Error& error) {
  mapped_parts = os::random_place(ByteRange::sized(kBase + 3 * kTiB / 2, kTiB), 0, 2 * kMiB).begin;
  working_copy.log_address =
      os::random_place({kBase + 23 * kTiB / 4, kClientZone}, store::kMaxLogSize, kPageSize).begin;
  const store::AreaSizes& sizes = stored_sizes();
  if (kAreas[store::kHeapArea].range.begin + sizes[store::kHeapArea] > space.end) {
    return error.set(ENOMEM, "the store ", store_path(), " is too large for ulimit -v");
  }
  if (const long result = working_file->create_in_memory("nvthreads-working-copy", 8 * kTiB);
      os::failed(result)) {
    return error.set(result, "cannot create the working copy (memfd_create): ", os::Errno{result});
  }
  return true;
}

void lay_out_working_copy() {
  store::AreaSizes sizes = stored_sizes();
  if (sizes[store::kHeapArea] >= kHugePageSize) look_for_huge_pages();
  working_copy.stored_extents_size = sizes[store::kExtentArea];
  // A source may grow, and a new layout costs all that has been loaded. So it gets room to double.
  for (size_t area = 0; sourcing.source != nullptr && area < store::kAddressedAreas; ++area)
    sizes[area] = std::min(std::bit_ceil(sizes[area] + 1) - 1, kAreas[area].range.size());
  working_copy.chunk_size =
      std::max(kSmallestChunk, std::bit_ceil(sizes[store::kHeapArea] / WorkingCopy::kMaxHeapChunks + 1));
  working_copy.chunk_size = std::min(working_copy.chunk_size, 128 * kMiB);
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    working_copy.stored[area] =
        ByteRange::sized(kAreas[area].range.begin, align_up(sizes[area], working_copy.chunk_size)) & space;
    working_copy.used_ends[area] =
        std::max(working_copy.used_ends[area].load(), working_copy.stored[area].end);
  }
}

ByteRange used_part(size_t area) {
  const Address begin = kAreas[area].range.begin;
  return {begin, std::max(begin, working_copy.used_ends[area].load())};
}

void extend_extents(ExtentIndex count) {
  working_copy.used_ends[store::kExtentArea] = store::range_of_extent(count).begin;
}

bool extend(Address end) {
  const size_t area = store::area_of(end - 1);
  const Address old_end = used_part(area).end;
  if (end <= old_end) return true;
  if (end > space.end) return false;
  end = align_up(end, area == store::kHeapArea ? kGrowthStep : kSmallestChunk);
  if (!has_store() && os::failed(process::map_shared(old_end, end - old_end))) return false;
  if (!process::lock_new_heap({old_end, end})) {
    if (!has_store()) process::unmap_shared({old_end, end});
    return false;
  }
  working_copy.used_ends[area] = end;
  return true;
}

void protect(ByteRange range, int protection) {
  for_each_allowance(range, [&](ByteRange part, int allowed) {
    const int runs = protection != PROT_NONE ? allowed & PROT_EXEC : 0;
    const long result = os::sys(SYS_mprotect, part.begin, part.size(), (protection & allowed) | runs);
    if (os::failed(result))
      os::fatal("cannot protect persistent memory (see vm.max_map_count): ", os::Errno{result});
  });
}

void rest_view() {
  Address done = space.begin;
  for_each_stored_chunk(space, [&](size_t chunk) {
    if (own_view.readable_chunks[chunk] || range_of_chunk(chunk).begin < done) return;
    const Address part_end = working_copy.stored[store::area_of(range_of_chunk(chunk).begin)].end;
    ByteRange hidden = range_of_chunk(chunk);
    while (hidden.end < part_end && !own_view.readable_chunks[++chunk]) hidden.end += working_copy.chunk_size;
    protect({done, hidden.begin}, PROT_READ);
    protect(hidden, PROT_NONE);
    done = hidden.end;
  });
  protect({done, space.end}, PROT_READ);
}

void map_view() {
  if (!std::exchange(has_shared_parts, true)) {
    map_part(kPagesOffset, space.size());
    map_part(kProxyIndexOffset, space.size());
    map_part(kVersionsOffset, space.size() / kPageSize * sizeof(uint32_t));
    map_part(kProxyDirectoryOffset, space.size() / kPageSize * sizeof(uint32_t));
    if (has_log()) check_mapping(redo_log().map());
    key_protect_working_copy(ByteRange::sized(mapped_parts + kPagesOffset, space.size()));
    key_protect_log(log_mapping());
    if (has_secrets()) hide_restricted();
  }
  page_policy->map_view();
}

void finish_view() {
  own_view.readable_chunks.reset();
  rest_view();
  self.readable = {std::max(working_copy.stored[store::kHeapArea].end, kAreas[store::kHeapArea].range.begin),
                   space.end};
  has_view = true;
}

std::byte* copy_for_fork(ByteRange range, size_t offset) {
  auto* copy = static_cast<std::byte*>(os::map_private(range.size()));
  os::sys(SYS_madvise, copy, range.size(), MADV_DOFORK);
  const long result = working_file->read_sparse(copy, ByteRange::sized(offset, range.size()));
  if (os::failed(result)) os::fatal("cannot copy persistent memory for fork: ", os::Errno{result});
  page_policy->overlay_own_changes(range, copy);
  for_each_allowance(range, [&](ByteRange part, int allowed) {
    if (allowed == PROT_NONE)
      os::sys(SYS_madvise, copy + (part.begin - range.begin), part.size(), MADV_DONTNEED);
  });
  return copy;
}

void install_fork_copy(std::byte* copy, ByteRange range) {
  os::sys(SYS_mremap, copy, range.size(), range.size(), MREMAP_MAYMOVE | MREMAP_FIXED, range.begin);
}

void copy_areas_for_fork() {
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    const ByteRange used = used_part(area);
    if (!used.empty()) own_view.fork_copies[area] = copy_for_fork(used, offset_of(used.begin));
  }
}

void finish_forking_working_copy(bool in_child) {
  if (in_child) working_file->forget();
  if (!has_store()) return;
  if (in_child) os::sys(SYS_munmap, space.begin, kClientZone - space.begin);
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    if (std::byte* copy = std::exchange(own_view.fork_copies[area], nullptr))
      in_child ? install_fork_copy(copy, used_part(area)) : os::unmap_private(copy, used_part(area).size());
  }
  if (!in_child) return;
  has_view = has_shared_parts = false;
  working_copy.stored = {};
  working_copy.used_ends[store::kExtentArea] = 0;
}

}  // namespace nv::commit
