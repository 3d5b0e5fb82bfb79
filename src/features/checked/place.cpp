#include "features/checked/checked.h"

#include "commit/segments/segments.h"
#include "features/checked/shadow.h"
#include "heap/malloc_zones.h"
#include "heap/names.h"
#include "heap/validator.h"

namespace nv::checked {

// A block whose last word is broken counts as whole, and is left to the commit's check.
Place place_of(Address address) {
  const bool is_in_heap = kHeapAndMetadata.contains(address);
  const commit::Placement placement = is_in_heap ? commit::Placement{} : commit::find_placement(address);
  const bool is_in_segment = placement.segment != 0 && placement.range.contains(address);
  if (!(is_in_heap || is_in_segment) || heap::zone_of(at(address)) != nullptr) return {};
  const heap::Spot spot = heap::spot_at(placement, address);
  if (spot.kind != heap::Spot::kLive)
    return {
        spot.kind == heap::Spot::kFree ? Place::kFree : Place::kMetadata, placement.segment, spot.range, {}};
  const std::optional<size_t> size =
      spot.is_guarded ? heap::read_size(spot.range, heap::ReadInPlace()) : std::nullopt;
  const Address start = spot.range.begin;
  return {Place::kLive,
          placement.segment,
          spot.range,
          {start + heap::header_size_in(placement.segment), start + size.value_or(spot.range.size())}};
}

void name_object(store::SegmentId segment, Address object, bool on_flusher, os::Text& text) {
  if (segment != 0) return heap::rules_of(segment).describe(segment, object, on_flusher, text);
  if (!heap::quote_name(object, on_flusher, text)) text.add("an object without a name");
}

}  // namespace nv::checked
