// This file is compiled without vector registers, and calls no function that is not.
#include "heap/free_lists.h"
#include "heap/validator.h"

namespace nv::heap {

NV_THREAD_STATE(Hints, own_hints, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

ByteRange object_in(const Spot& spot, size_t header_size) {
  if (spot.kind != Spot::kLive) return {};
  if (!spot.is_guarded) return spot.range;
  const std::optional<size_t> size = read_size(spot.range, ReadInPlace());
  return size ? ByteRange{spot.range.begin + header_size, spot.range.begin + *size} : ByteRange{};
}

}  // namespace

[[gnu::flatten]] ByteRange find_sound_object(const commit::Placement& placement, Address address) {
  if (placement.segment == 0) {
    if (address < kHeapRange.begin || span_of(address) >= span_count()) return {};
    return object_in(locate(HeapMetadata(OwnView()), address, own_hints), 0);
  }
  if (!has_allocator(placement)) return placement.range;
  const Arena arena = arena_of(placement);
  if (address < arena.data().begin) return {};
  return object_in(locate(ArenaMetadata(OwnView(), arena), address, own_hints),
                   header_size_in(placement.segment));
}

}  // namespace nv::heap
