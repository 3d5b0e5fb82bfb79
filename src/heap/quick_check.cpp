// This file is compiled without vector registers, and calls no function that is not.
#include "heap/free_lists.h"
#include "heap/validator.h"

namespace nv::heap {

NV_THREAD_STATE(Hints, own_hints, /*fork=*/os::kKept, /*resume=*/os::kKept);

[[gnu::flatten]] ByteRange find_sound_object(Address address) {
  if (address < kHeapRange.begin || span_of(address) >= span_count()) return {};
  const Spot spot = locate(HeapMetadata(OwnView()), address, own_hints);
  if (spot.kind != Spot::kLive) return {};
  if (!spot.is_guarded) return spot.range;
  const std::optional<size_t> size = read_size(spot.range, ReadInPlace());
  return size ? ByteRange::sized(spot.range.begin, *size) : ByteRange{};
}

}  // namespace nv::heap
