// The shadow: one byte for each eight of the address space, which instrumented code reads before each access.
//
// It is volatile, and only a cache of what the metadata allows. 0 allows all eight bytes and 1 to 7 that
// many. Anything else means "ask the metadata", so poison that is out of date costs time and never a false
// report.
//
//   The heap         shared by the threads, and grown with the heap
//   Its metadata     poison
//   Segments         poison, mapped as each thread touches it: an address there means another thing to each
//   All the rest     the kernel's zero page
#pragma once

#include "heap/layout.h"
#include "os/memory.h"

namespace nv::checked {

constexpr size_t kGranule = 8;
constexpr size_t kRedZoneSize = 16;
// For a longer range, the metadata is quicker.
constexpr size_t kLongestScan = 512;
// The compilers are told the same in rules.mk and gcc.specs.
constexpr ByteRange kShadowZone = ByteRange::sized(96 * kTiB, 128 * kTiB / kGranule);
constexpr ByteRange kHeapAndMetadata{store::kBase, heap::kHeapRange.end};

enum Poison : int8_t {
  kRedZone = -6,    // Or memory that this run has not handed out.
  kFreed = -3,      // In this run.
  kInherited = -9,  // From an earlier run, and not looked up yet.
};

inline int8_t* shadow_of(Address address) { return at<int8_t>(kShadowZone.begin + address / kGranule); }

// Whether the metadata need not be asked. The range must not be empty.
[[gnu::always_inline]] inline bool is_plainly_allowed(ByteRange range) {
  if (!kHeapAndMetadata.contains(range.begin)) return !os::kSegmentZone.contains(range.begin);
  if (range.size() > kLongestScan) return false;
  const int8_t* last = shadow_of(range.end - 1);
  for (const int8_t* next = shadow_of(range.begin); next != last; ++next) {
    if (*next != 0) return false;
  }
  return *last == 0 || static_cast<int8_t>((range.end - 1) % kGranule) < *last;
}

inline ByteRange span_around(Address address) {
  return ByteRange::sized(align_down(address, heap::kSpanSize), heap::kSpanSize);
}

// Call it before the first allocation, and before the runtime wakes. It then follows the allocator.
void map_shadow();
// After heap::recover().
void adopt_stored_heap();

// For ranges in the heap that begin with a granule. Of a vast one, only the ends are poisoned.
void allow(ByteRange range);
void poison(ByteRange range, Poison kind);

}  // namespace nv::checked
