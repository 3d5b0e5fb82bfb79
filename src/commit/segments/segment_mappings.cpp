#include "commit/segments/segment_mappings.h"

#include <sys/mman.h>

#include <bit>

#include "commit/key_protection.h"
#include "commit/segments/restrictions.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

constexpr size_t kMostHidden = 256;
constexpr size_t kMostMappings = kMostShown + kMostHidden;
constexpr size_t kMostSplits = 8192;
// The others are left to the rest of the runtime.
constexpr size_t kMostKeys = 12;
// Loading this many extents takes about as long as opening a store.
constexpr uint32_t kFewExtents = 4;

struct OwnMappings {
  os::Array<SegmentMapping> all;
  uint16_t* slots;  // For each segment, one more than the index of its mapping, or 0.
  std::array<process::ProtectionKey, kMostKeys> keys;
  uint64_t showings;
  size_t splits;
  bool is_unlocked;
  bool has_extent_parts;
};
NV_THREAD_STATE(OwnMappings, own_mappings, /*fork=*/os::kReset, /*resume=*/os::kKept);

void check_segment_mapping(long result) {
  if (os::failed(result)) refuse_segment_mapping(result);
}

template <class Test>
bool evict(Test may_go) {
  SegmentMapping* oldest = nullptr;
  for (SegmentMapping& mapping : own_mappings.all) {
    if (mapping.segment != 0 && !mapping.is_shown && may_go(mapping) &&
        (oldest == nullptr || mapping.last_shown < oldest->last_shown))
      oldest = &mapping;
  }
  if (oldest != nullptr) remove_mapping(*oldest);
  return oldest != nullptr;
}

// Under ulimit -v, hidden mappings make way.
bool make_room(ByteRange home) {
  const auto fits = [&] {
    const long result = os::sys(SYS_mmap, home.begin, home.size(), PROT_NONE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return !os::failed(result) && os::sys(SYS_munmap, result, home.size()) == 0;
  };
  while (has_limited_addresses() && !fits()) {
    if (!evict([](const SegmentMapping& /*mapping*/) { return true; })) return false;
  }
  return true;
}

// Returns an empty range if there is no room.
ByteRange find_home(SegmentId segment, size_t mapped) {
  const SegmentKind& kind = kind_of(segment);
  for (;;) {
    const ByteRange home = kind.find_home(segment, mapped);
    if (!home.empty()) return make_room(home) ? home : ByteRange{};
    if (!evict([&](const SegmentMapping& mapping) { return &kind_of(mapping.segment) == &kind; })) return {};
  }
}

process::ProtectionKey find_key() {
  if (!options.settings->keys) return process::kNoProtectionKey;
  for (bool may_evict = true;; may_evict = false) {
    auto* const vacant = std::ranges::find(own_mappings.keys, process::kNoProtectionKey);
    if (vacant != own_mappings.keys.end() && (*vacant = process::take_key()) != process::kNoProtectionKey)
      return *vacant;
    if (!may_evict ||
        !evict([](const SegmentMapping& mapping) { return mapping.key != process::kNoProtectionKey; }))
      return process::kNoProtectionKey;
  }
}

size_t size_to_map(SegmentId segment, size_t needed) {
  return kind_of(segment).size_to_map(segment_entry(segment).size, needed);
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
  if (!page_policy->logs_releases) return;
  map_segment(mapping, mapping.working_copy(), PROT_READ | PROT_WRITE, MAP_SHARED);
  // One under a key of its own is as open as its view, at an address that is secret.
  if (mapping.key == process::kNoProtectionKey)
    key_protect_working_copy(ByteRange::sized(mapping.working_copy(), mapping.size));
  for (const Restriction& restriction : restrictions_in(mapping.segment)) {
    const ByteRange part = restriction.range & ByteRange::sized(kSegmentBase, mapping.size);
    if (!part.empty() && (restriction.protection & PROT_WRITE) == 0)
      check_segment_mapping(os::sys(SYS_mprotect, mapping.working_copy() + (part.begin - kSegmentBase),
                                    part.size(), PROT_NONE));
  }
}

// Once half of a segment has been loaded, the rest costs less than opening its parts again after each move.
int resting_protection(const SegmentMapping& mapping) {
  if (!has_store()) return PROT_READ | (mapping.is_writable ? PROT_WRITE : 0);
  const Segment& segment = segment_entry(mapping.segment);
  if (segment.unloaded > std::max(kFewExtents, segment.stored / 2)) return PROT_NONE;
  for (ExtentIndex extent = segment.extents; extent != 0 && segment.unloaded != 0;
       extent = extent_entry(extent).next)
    load_extent(extent);
  return PROT_READ;
}

// `address` is 0 to leave it hidden.
SegmentMapping* add_mapping(SegmentId segment, Address address, size_t needed, bool is_writable) {
  map_extent_parts();
  if (own_mappings.slots == nullptr) {
    own_mappings.slots = static_cast<uint16_t*>(os::map_private(store::kSegmentLimit * sizeof(uint16_t)));
    own_mappings.all.reserve(kMostMappings);
  }
  const auto is_hidden = [](const SegmentMapping& mapping) {
    return mapping.segment != 0 && !mapping.is_shown;
  };
  while (static_cast<size_t>(std::ranges::count_if(own_mappings.all, is_hidden)) >= kMostHidden)
    evict(is_hidden);
  const size_t size = size_to_map(segment, needed);
  const ByteRange home = find_home(segment, size);
  if (home.empty()) return nullptr;
  const process::ProtectionKey key = kind_of(segment).wants_key() ? find_key() : process::kNoProtectionKey;
  SegmentMapping* mapping = std::ranges::find(own_mappings.all, 0U, &SegmentMapping::segment);
  if (mapping == own_mappings.all.end()) own_mappings.all.push_back({});
  own_mappings.slots[segment] = static_cast<uint16_t>(1 + mapping - own_mappings.all.begin());
  *mapping = {.segment = segment,
              .generation = segment_entry(segment).generation,
              .view = address != 0 ? address : home.begin,
              .size = size,
              .home = home,
              .key = key,
              .resting = PROT_NONE,
              .is_shown = address != 0,
              .is_writable = is_writable,
              .was_written = false,
              .is_split = false,
              .reach_bits = 0,
              .readable = {},
              .last_shown = ++own_mappings.showings};
  process::set_key_locked(key, false);
  map_segment(*mapping, mapping->view, PROT_NONE,
              page_policy->has_private_views ? MAP_PRIVATE | MAP_NORESERVE : MAP_SHARED);
  if (page_policy->has_private_views) prime_private_view(mapping->range(), mapping->view);
  map_working_copy(*mapping);
  // A restricted part must not be readable in the home.
  if (mapping->is_shown) mapping->resting = resting_protection(*mapping);
  protect(mapping->range(), mapping->resting);
  process::set_key_locked(key, !mapping->is_shown && !own_mappings.is_unlocked);
  return mapping;
}

// Fails if the range is not one mapping, before Linux 6.17.
bool move_mapping(SegmentMapping& mapping, Address to) {
  if (os::failed(
          os::sys(SYS_mremap, mapping.view, mapping.size, mapping.size, MREMAP_MAYMOVE | MREMAP_FIXED, to))) {
    remove_mapping(mapping);
    return false;
  }
  process::count(Counter::kMoves);
  mapping.view = to;
  return true;
}

}  // namespace

void refuse_segment_mapping(long error) {
  os::fatal("cannot map a segment of persistent memory (see ulimit -v and vm.max_map_count): ",
            os::Errno{error});
}

size_t footprint_of(size_t mapped) { return (page_policy->logs_releases ? 2 : 1) * mapped; }

void map_extent_parts() {
  if (!has_store()) return;
  ensure_view();
  if (std::exchange(own_mappings.has_extent_parts, true)) return;
  for (const size_t part : {kVersionsOffset, kProxyDirectoryOffset})
    map_part(part + store::kFirstExtentPage * sizeof(uint32_t),
             most_extents() * (store::kExtentPages * sizeof(uint32_t)));
}

std::span<SegmentMapping> all_mappings() { return {own_mappings.all.begin(), own_mappings.all.size()}; }

SegmentMapping* find_mapping(SegmentId segment) {
  if (own_mappings.slots == nullptr || own_mappings.slots[segment] == 0) return nullptr;
  SegmentMapping& mapping = own_mappings.all[own_mappings.slots[segment] - 1];
  if (mapping.generation == segment_entry(segment).generation.load(std::memory_order_relaxed))
    return &mapping;
  remove_mapping(mapping);
  return nullptr;
}

const SegmentMapping* mapping_with_home_in(ByteRange range) {
  const SegmentMapping* found = std::ranges::find_if(
      own_mappings.all, [&](const SegmentMapping& each) { return each.home.overlaps(range); });
  return found != own_mappings.all.end() ? found : nullptr;
}

SegmentMapping* show_mapping(SegmentId segment, Address address, size_t size, bool is_writable) {
  SegmentMapping* mapping = find_mapping(segment);
  if (mapping != nullptr && mapping->is_shown && mapping->view != address) {
    hide_mapping(*mapping);
    mapping = find_mapping(segment);
  }
  if (mapping == nullptr || (!mapping->is_shown && !move_mapping(*mapping, address)))
    return add_mapping(segment, address, size, is_writable);
  const bool must_rest =
      !has_store() ? mapping->is_writable != is_writable : mapping->is_shown && !is_writable;
  mapping->is_shown = true;
  mapping->is_writable = is_writable;
  mapping->last_shown = ++own_mappings.showings;
  process::set_key_locked(mapping->key, false);
  if (must_rest || (mapping->resting == PROT_NONE && !mapping->is_split)) rest_mapping(*mapping);
  return mapping;
}

void hide_mapping(SegmentMapping& mapping) {
  if (!restrictions_in(mapping.segment).empty()) return remove_mapping(mapping);
  rest_mapping(mapping);
  mapping.is_shown = false;
  if (move_mapping(mapping, mapping.home.begin))
    process::set_key_locked(mapping.key, !own_mappings.is_unlocked);
}

// The last mapping grows in place, so that the view can become one again.
void grow_mapping(SegmentMapping& mapping, size_t size) {
  size = size_to_map(mapping.segment, size);
  const ByteRange added{mapping.view + mapping.size, mapping.view + size};
  page_policy->moving_working_copy();
  if (page_policy->logs_releases) os::sys(SYS_munmap, mapping.working_copy(), mapping.size);
  mapping.home = {};
  mapping.home = find_home(mapping.segment, size);
  if (mapping.home.empty()) refuse_segment_mapping(-ENOMEM);
  check_segment_mapping(os::sys(SYS_mremap, added.begin - kPageSize, kPageSize, kPageSize + added.size(), 0));
  mapping.size = size;
  protect(added, mapping.resting);
  map_working_copy(mapping);
}

SegmentMapping& mapping_covering(SegmentId segment, size_t size) {
  SegmentMapping* mapping = find_mapping(segment);
  if (mapping != nullptr && mapping->size >= size) return *mapping;
  if (mapping != nullptr && mapping->is_shown) {
    grow_mapping(*mapping, size);
    return *mapping;
  }
  if (mapping != nullptr) remove_mapping(*mapping);
  mapping = add_mapping(segment, 0, size, false);
  if (mapping == nullptr) refuse_segment_mapping(-ENOMEM);
  return *mapping;
}

void close_written(SegmentMapping& mapping, bool may_end) {
  if (std::exchange(mapping.was_written, false)) page_policy->close_segment(mapping.segment, may_end);
}

void remove_mapping(SegmentMapping& mapping) {
  close_written(mapping, false);
  if (mapping.view != mapping.home.begin) os::sys(SYS_munmap, mapping.view, mapping.size);
  os::sys(SYS_munmap, mapping.home.begin, mapping.home.size());
  process::give_key(mapping.key);
  std::ranges::replace(own_mappings.keys, mapping.key, process::kNoProtectionKey);
  mapping.readable.release();
  own_mappings.slots[mapping.segment] = 0;
  mapping = {};
  self.writable = {};
}

void rest_mapping(SegmentMapping& mapping) {
  close_written(mapping, false);
  const int resting = mapping.resting == PROT_READ && has_store() ? PROT_READ : resting_protection(mapping);
  const bool differs = std::exchange(mapping.resting, resting) != resting;
  if (!std::exchange(mapping.is_split, false) && !differs) return;
  protect(mapping.range(), resting);
  mapping.readable.release();
  self.writable = {};
}

void note_split(SegmentMapping& mapping) {
  mapping.is_split = true;
  ++own_mappings.splits;
}

// Touching a large segment at random must come to an end of faults, so each round opens larger parts.
bool limit_splits() {
  // Resting closes pages.
  if (own_mappings.splits < kMostSplits || page_policy->is_using_open_pages()) return false;
  own_mappings.splits = 0;
  for (SegmentMapping& mapping : own_mappings.all) {
    if (!mapping.is_split) continue;
    size_t parts = 0;
    for (const uint64_t word : mapping.readable) parts += std::popcount(word);
    rest_mapping(mapping);
    if (parts >= kMostSplits / 2) ++mapping.reach_bits;
  }
  return true;
}

void Unlocked::set(bool unlocked) {
  own_mappings.is_unlocked = unlocked;
  for (const SegmentMapping& mapping : own_mappings.all)
    process::set_key_locked(mapping.key, !unlocked && !mapping.is_shown);
}

void forget_mappings() {
  for (process::ProtectionKey& key : own_mappings.keys)
    process::give_key(std::exchange(key, process::kNoProtectionKey));
  own_mappings.all = {};
  own_mappings.slots = nullptr;
  own_mappings.splits = 0;
}

}  // namespace nv::commit
