#include "commit/segments/segment_mappings.h"

#include <sys/mman.h>

#include <bit>

#include "commit/files/file_segments.h"
#include "commit/key_protection.h"
#include "commit/private/private_pages.h"
#include "commit/segments/restrictions.h"
#include "commit/working_copy.h"
#include "os/random.h"

namespace nv::commit {
namespace {

constexpr size_t kMostHidden = 256;
constexpr size_t kMostMappings = kMostAttached + kMostHidden + store::kFileSegments + 2;
constexpr size_t kMostSplits = 8192;
// The others are left to the rest of the runtime.
constexpr size_t kMostKeys = 12;
// Loading this many extents takes about as long as opening a store.
constexpr uint32_t kFewExtents = 4;

NV_PER_THREAD os::Array<SegmentMapping> mappings;
// For each segment, one more than the index of its mapping, or 0.
NV_PER_THREAD uint16_t* slots = nullptr;
NV_PER_THREAD std::array<process::ProtectionKey, kMostKeys> keys_taken{};
NV_PER_THREAD uint64_t showings = 0;
NV_PER_THREAD size_t splits = 0;
NV_PER_THREAD Address berth_cursor = kBerthZone.begin;
NV_PER_THREAD bool is_unlocked = false;

bool is_secret(const SegmentMapping& mapping) { return segment_table[mapping.segment].is_secret; }

void check_segment_mapping(long result) {
  if (os::failed(result)) refuse_segment_mapping(result);
}

template <class Test>
bool evict(Test may_go) {
  SegmentMapping* oldest = nullptr;
  for (SegmentMapping& mapping : mappings) {
    if (mapping.segment != 0 && !mapping.is_shown && may_go(mapping) &&
        (oldest == nullptr || mapping.last_shown < oldest->last_shown))
      oldest = &mapping;
  }
  if (oldest != nullptr) remove_mapping(*oldest);
  return oldest != nullptr;
}

const SegmentMapping* mapping_berthed_in(ByteRange range) {
  const SegmentMapping* found =
      std::ranges::find_if(mappings, [&](const SegmentMapping& each) { return each.berth.overlaps(range); });
  return found != mappings.end() ? found : nullptr;
}

ByteRange find_secret_berth(size_t size, size_t alignment) {
  for (int attempt = 0; attempt < 64; ++attempt) {
    if (const ByteRange berth = os::random_place(zone_for_hiding(), size, alignment);
        mapping_berthed_in(berth) == nullptr)
      return berth;
  }
  return {};
}

ByteRange find_next_berth(size_t size) {
  for (const Address start : {berth_cursor, kBerthZone.begin}) {
    for (ByteRange berth = ByteRange::sized(start, size); berth.end <= kBerthZone.end;) {
      const SegmentMapping* other = mapping_berthed_in(berth);
      if (other == nullptr) return berth_cursor = berth.end, berth;
      berth = ByteRange::sized(other->berth.end, size);
    }
  }
  return {};
}

// Under ulimit -v, hidden views make way.
bool make_room(size_t size) {
  const auto fits = [&] {
    const long result = os::sys(SYS_mmap, kVoidZone.begin, size, PROT_NONE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return !os::failed(result) && os::sys(SYS_munmap, result, size) == 0;
  };
  while (has_limited_addresses() && !fits()) {
    if (!evict([](const SegmentMapping& /*mapping*/) { return true; })) return false;
  }
  return true;
}

// Returns an empty range if there is no room.
ByteRange find_berth(SegmentId segment, size_t mapped) {
  const size_t size = (page_policy->has_private_views ? 2 : 1) * mapped;
  const bool secret = segment_table[segment].is_secret;
  if (!make_room(size)) return {};
  if (store::is_file_segment(segment))
    return ByteRange::sized(file_segments()[segment - store::kFirstFileSegment].range.begin, size);
  for (;;) {
    const ByteRange berth =
        secret ? find_secret_berth(size, segment_alignment(mapped)) : find_next_berth(size);
    if (!berth.empty() || !evict([&](const SegmentMapping& mapping) { return is_secret(mapping) == secret; }))
      return berth;
  }
}

process::ProtectionKey find_key() {
  if (!options.settings->keys) return process::kNoProtectionKey;
  for (bool may_evict = true;; may_evict = false) {
    auto* const vacant = std::ranges::find(keys_taken, process::kNoProtectionKey);
    if (vacant != keys_taken.end() && (*vacant = process::take_key()) != process::kNoProtectionKey)
      return *vacant;
    if (!may_evict ||
        !evict([](const SegmentMapping& mapping) { return mapping.key != process::kNoProtectionKey; }))
      return process::kNoProtectionKey;
  }
}

size_t size_to_map(SegmentId id, size_t needed) {
  const Segment& segment = segment_table[id];
  if (store::is_file_segment(id)) return segment.size;
  return align_up(segment.is_secret ? segment.size : std::min(segment.size, needed + needed / 4),
                  segment_alignment(segment.size));
}

// A new thread maps its own, and a core dump should not read a terabyte of holes.
void map_segment(const SegmentMapping& mapping, Address address, int protection, int flags) {
  check_segment_mapping(working_file->map(address, mapping.size, PROT_NONE, flags | MAP_FIXED,
                                          file_offset_of_segment(mapping.segment)));
  os::sys(SYS_madvise, address, mapping.size, MADV_DONTFORK);
  os::sys(SYS_madvise, address, mapping.size, MADV_DONTDUMP);
  check_segment_mapping(mapping.key != process::kNoProtectionKey
                            ? os::sys(SYS_pkey_mprotect, address, mapping.size, protection, mapping.key)
                            : os::sys(SYS_mprotect, address, mapping.size, protection));
}

void map_working_copy(const SegmentMapping& mapping) {
  if (!page_policy->has_private_views) return;
  map_segment(mapping, mapping.working_copy(), PROT_READ | PROT_WRITE, MAP_SHARED);
  // One under a key of its own is as open as its view, at an address that is secret.
  if (mapping.key == process::kNoProtectionKey)
    key_protect_working_copy(ByteRange::sized(mapping.working_copy(), mapping.size));
  for (const Restriction& restriction : restrictions_in(mapping.segment)) {
    const ByteRange part = restriction.range & ByteRange::sized(kWindowZone.begin, mapping.size);
    if (!part.empty() && (restriction.protection & PROT_WRITE) == 0)
      check_segment_mapping(os::sys(SYS_mprotect, mapping.working_copy() + (part.begin - kWindowZone.begin),
                                    part.size(), PROT_NONE));
  }
}

// Once half of a segment has been loaded, the rest costs less than opening its parts again after each move.
int resting_protection(const SegmentMapping& mapping) {
  if (!has_store()) return PROT_READ | (mapping.is_writable ? PROT_WRITE : 0);
  const Segment& segment = segment_table[mapping.segment];
  if (segment.unloaded > std::max(kFewExtents, segment.stored / 2)) return PROT_NONE;
  for (ExtentIndex extent = segment.extents; extent != 0 && segment.unloaded != 0;
       extent = extent_table[extent].next)
    load_extent(extent);
  return PROT_READ;
}

// `address` is 0 to leave it hidden.
SegmentMapping* add_mapping(SegmentId segment, Address address, size_t needed, bool is_writable) {
  map_extent_parts();
  if (slots == nullptr) {
    slots = static_cast<uint16_t*>(os::map_private(store::kSegmentLimit * sizeof *slots));
    mappings.reserve(kMostMappings);
  }
  const auto is_hidden = [](const SegmentMapping& mapping) {
    return mapping.segment != 0 && !mapping.is_shown;
  };
  while (static_cast<size_t>(std::ranges::count_if(mappings, is_hidden)) >= kMostHidden) evict(is_hidden);
  const size_t size = size_to_map(segment, needed);
  const ByteRange berth = find_berth(segment, size);
  if (berth.empty()) return nullptr;
  const process::ProtectionKey key =
      segment_table[segment].is_secret ? find_key() : process::kNoProtectionKey;
  SegmentMapping* mapping = std::ranges::find(mappings, 0U, &SegmentMapping::segment);
  if (mapping == mappings.end()) mappings.push_back({});
  slots[segment] = static_cast<uint16_t>(1 + mapping - mappings.begin());
  *mapping = {.segment = segment,
              .generation = segment_table[segment].generation,
              .view = address != 0 ? address : berth.begin,
              .size = size,
              .berth = berth,
              .key = key,
              .resting = PROT_NONE,
              .is_shown = address != 0,
              .is_writable = is_writable,
              .was_written = false,
              .is_split = false,
              .reach_bits = 0,
              .readable = {},
              .last_shown = ++showings};
  process::set_key_locked(key, false);
  map_segment(*mapping, mapping->view, PROT_NONE,
              page_policy->has_private_views ? MAP_PRIVATE | MAP_NORESERVE : MAP_SHARED);
  if (page_policy->has_private_views) prime_private_view(mapping->range(), mapping->view);
  map_working_copy(*mapping);
  // A restricted part must not be readable in the berth.
  if (mapping->is_shown) mapping->resting = resting_protection(*mapping);
  protect(mapping->range(), mapping->resting);
  process::set_key_locked(key, !mapping->is_shown && !is_unlocked);
  return mapping;
}

// Fails if the range is not one mapping, before Linux 6.17.
bool move_mapping(SegmentMapping& mapping, Address to) {
  if (os::failed(
          os::sys(SYS_mremap, mapping.view, mapping.size, mapping.size, MREMAP_MAYMOVE | MREMAP_FIXED, to)))
    return remove_mapping(mapping), false;
  process::count(Counter::kMoves);
  mapping.view = to;
  return true;
}

}  // namespace

void refuse_segment_mapping(long error) {
  os::fatal("cannot map a space, pool or file (see ulimit -v and vm.max_map_count): ", os::Errno{error});
}

std::span<SegmentMapping> all_mappings() { return {mappings.begin(), mappings.size()}; }

SegmentMapping* find_mapping(SegmentId segment) {
  if (slots == nullptr || slots[segment] == 0) return nullptr;
  SegmentMapping& mapping = mappings[slots[segment] - 1];
  if (mapping.generation == segment_table[segment].generation.load(std::memory_order_relaxed))
    return &mapping;
  remove_mapping(mapping);
  return nullptr;
}

SegmentMapping* show_mapping(SegmentId segment, Address address, size_t size, bool is_writable) {
  SegmentMapping* mapping = find_mapping(segment);
  if (mapping != nullptr && mapping->is_shown && mapping->view != address)
    hide_mapping(*mapping), mapping = find_mapping(segment);
  if (mapping == nullptr || (!mapping->is_shown && !move_mapping(*mapping, address)))
    return add_mapping(segment, address, size, is_writable);
  const bool must_rest =
      !has_store() ? mapping->is_writable != is_writable : mapping->is_shown && !is_writable;
  mapping->is_shown = true;
  mapping->is_writable = is_writable;
  mapping->last_shown = ++showings;
  process::set_key_locked(mapping->key, false);
  if (must_rest || (mapping->resting == PROT_NONE && !mapping->is_split)) rest_mapping(*mapping);
  return mapping;
}

void hide_mapping(SegmentMapping& mapping) {
  if (!restrictions_in(mapping.segment).empty()) return remove_mapping(mapping);
  rest_mapping(mapping);
  mapping.is_shown = false;
  if (move_mapping(mapping, mapping.berth.begin)) process::set_key_locked(mapping.key, !is_unlocked);
}

// The last mapping grows in place, so that the view can become one again.
void grow_mapping(SegmentMapping& mapping, size_t size) {
  size = size_to_map(mapping.segment, size);
  const ByteRange added{mapping.view + mapping.size, mapping.view + size};
  if (page_policy->has_private_views) os::sys(SYS_munmap, mapping.working_copy(), mapping.size);
  mapping.berth = {};
  mapping.berth = find_berth(mapping.segment, size);
  if (mapping.berth.empty()) refuse_segment_mapping(-ENOMEM);
  check_segment_mapping(os::sys(SYS_mremap, added.begin - kPageSize, kPageSize, kPageSize + added.size(), 0));
  mapping.size = size;
  protect(added, mapping.resting);
  map_working_copy(mapping);
}

SegmentMapping& mapping_covering(SegmentId segment, size_t size) {
  SegmentMapping* mapping = find_mapping(segment);
  if (mapping != nullptr && mapping->size >= size) return *mapping;
  if (mapping != nullptr && mapping->is_shown) return grow_mapping(*mapping, size), *mapping;
  if (mapping != nullptr) remove_mapping(*mapping);
  mapping = add_mapping(segment, 0, size, false);
  if (mapping == nullptr) refuse_segment_mapping(-ENOMEM);
  return *mapping;
}

void remove_mapping(SegmentMapping& mapping) {
  if (std::exchange(mapping.was_written, false)) close_segment(mapping.segment, false);
  if (mapping.view != mapping.berth.begin) os::sys(SYS_munmap, mapping.view, mapping.size);
  os::sys(SYS_munmap, mapping.berth.begin, mapping.berth.size());
  process::give_key(mapping.key);
  std::ranges::replace(keys_taken, mapping.key, process::kNoProtectionKey);
  mapping.readable.release();
  slots[mapping.segment] = 0;
  mapping = {};
  self.writable = {};
}

void rest_mapping(SegmentMapping& mapping) {
  if (std::exchange(mapping.was_written, false)) close_segment(mapping.segment, false);
  const int resting = mapping.resting == PROT_READ && has_store() ? PROT_READ : resting_protection(mapping);
  const bool differs = std::exchange(mapping.resting, resting) != resting;
  if (!std::exchange(mapping.is_split, false) && !differs) return;
  protect(mapping.range(), resting);
  mapping.readable.release();
  self.writable = {};
}

void note_split(SegmentMapping& mapping) {
  mapping.is_split = true;
  ++splits;
}

// Touching a large segment at random must come to an end of faults, so each round opens larger parts.
bool limit_splits() {
  if (splits < kMostSplits) return false;
  splits = 0;
  for (SegmentMapping& mapping : mappings) {
    if (!mapping.is_split) continue;
    size_t parts = 0;
    for (const uint64_t word : mapping.readable) parts += std::popcount(word);
    rest_mapping(mapping);
    if (parts >= kMostSplits / 2) ++mapping.reach_bits;
  }
  return true;
}

void Unlocked::set(bool unlocked) {
  is_unlocked = unlocked;
  for (const SegmentMapping& mapping : mappings)
    process::set_key_locked(mapping.key, !unlocked && !mapping.is_shown);
}

void forget_mappings() {
  for (process::ProtectionKey& key : keys_taken)
    process::give_key(std::exchange(key, process::kNoProtectionKey));
  mappings = {};
  slots = nullptr;
  splits = 0;
}

}  // namespace nv::commit
