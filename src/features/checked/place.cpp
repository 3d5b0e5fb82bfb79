#include "features/checked/place.h"

#include "commit/segments/segments.h"
#include "features/checked/shadow.h"
#include "heap/free_lists.h"
#include "heap/malloc_zones.h"
#include "heap/names.h"
#include "heap/survey.h"
#include "heap/validator.h"

namespace nv::checked {
namespace {

constexpr heap::OwnView kOwnView;

NV_THREAD_STATE(heap::Hints, hints, /*fork=*/os::kKept, /*resume=*/os::kKept);

// A block whose last word is broken counts as whole, and is left to the commit's check.
Place place_at(const heap::Spot& spot, store::SegmentId segment) {
  Place place{Place::kLive, segment, spot.range, spot.range};
  if (spot.kind != heap::Spot::kLive)
    return {spot.kind == heap::Spot::kFree ? Place::kFree : Place::kMetadata, segment, spot.range, {}};
  if (spot.is_guarded)
    place.object.end =
        spot.range.begin + heap::read_size(spot.range, heap::ReadInPlace()).value_or(spot.range.size());
  place.object.begin += heap::header_size_in(segment);
  return place;
}

Place place_in_segment(Address address) {
  const auto [segment, range, metadata_size] = commit::find_territory(address);
  if (segment == 0) return {};
  const heap::Arena arena(range, metadata_size);
  if (arena.metadata().contains(address)) return {Place::kMetadata, segment, arena.metadata(), {}};
  if (!arena.data().contains(address)) return {};
  return place_at(heap::locate(heap::ArenaMetadata(kOwnView, arena), address, hints), segment);
}

}  // namespace

Place place_of(Address address) {
  if (heap::zone_of(at(address)) != nullptr) return {};
  if (heap::kHeapRange.contains(address)) {
    if (heap::span_of(address) >= heap::span_count())
      return {Place::kFree, 0, ByteRange::sized(align_down(address, heap::kSpanSize), heap::kSpanSize), {}};
    return place_at(heap::locate(heap::HeapMetadata(kOwnView), address, hints), 0);
  }
  if (kHeapAndMetadata.contains(address))
    return {Place::kMetadata, 0, {kHeapAndMetadata.begin, heap::kHeapRange.begin}, {}};
  return place_in_segment(address);
}

void name_object(store::SegmentId segment, Address object, bool on_flusher, os::Text& text) {
  if (segment != 0) return heap::rules_of(segment).describe(segment, object, on_flusher, text);
  if (!heap::quote_name(object, on_flusher, text)) text.add("an object without a name");
}

}  // namespace nv::checked
