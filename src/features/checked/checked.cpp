#include "features/checked/checked.h"

#include "features/checked/dangling.h"
#include "features/checked/options.h"
#include "features/checked/quarantine.h"
#include "features/checked/report.h"
#include "features/checked/shadow.h"
#include "heap/free_lists.h"
#include "heap/guards.h"
#include "heap/observers.h"
#include "process/self.h"

namespace nv::checked {

NV_SHARED_STATE(bool, started, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

using heap::kSpanSize;

ByteRange span_around(Address address) { return ByteRange::sized(align_down(address, kSpanSize), kSpanSize); }

class HeapEvents final : public heap::BlockObserver {
  bool forbids_growth(Address end) override { return !grow_shadow(end); }

  bool withholds(ByteRange block) override {
    if (*shadow_of(block.begin) != kInherited) return false;
    *shadow_of(block.begin) = kFreed;
    return quarantine::add_inherited(block);
  }

  void allocated(ByteRange block, size_t size) override {
    // A new slab, amid a range that was too vast to poison.
    if (const ByteRange span = span_around(block.begin);
        block.size() < kSpanSize && *shadow_of(span.begin) == 0)
      poison(span, kRedZone);
    poison({align_down(block.begin + size, kGranule), block.end}, kRedZone);
    allow(ByteRange::sized(block.begin, size));
  }

  void freed(ByteRange block) override {
    poison(block, kFreed);
    confirm_free(block.begin);
  }

  bool keeps(ByteRange block) override {
    poison(block, kFreed);
    quarantine::add(block);
    return true;
  }

  void thread_started() override { quarantine::forget_own(); }
  bool thread_exiting() override { return quarantine::hand_over(); }

  void freed_in_segment(store::SegmentId segment, size_t offset) override {
    quarantine::add_in_segment(segment, offset);
  }
  bool withholds_in_segment(store::SegmentId segment, size_t offset) override {
    return quarantine::holds_in_segment(segment, offset);
  }
};
constinit HeapEvents heap_events;

}  // namespace

void start(bool has_later_runs) {
  started = true;
  map_shadow();
  heap::guards.least_slack = kRedZoneSize;
  heap::observers.of_blocks.add(heap_events);
  if (has_later_runs && options.dangling != Dangling::kOff) watch_for_dangling_pointers();
}

// It reads no object, so nothing is loaded. A large one ends in its block's last span, or just before.
void adopt_stored_heap() {
  Address from = heap::kHeapRange.begin;
  for (heap::SpanIndex span = 0; span < heap::span_count(); span += heap::record_of(span).spans()) {
    const heap::SpanRecord record = heap::record_of(span);
    if (record.kind == heap::SpanKind::kFree) continue;
    const ByteRange bytes = heap::bytes_of({span, record.spans()});
    poison({std::exchange(from, bytes.end), bytes.begin}, kInherited);
    poison({std::max(bytes.begin, bytes.end - kSpanSize - kRedZoneSize), bytes.end}, kInherited);
  }
  poison({from, heap::address_of_span(heap::span_count())}, kInherited);
}

void check(const Access& access, const Frame& frame) {
  const Address address = access.range.begin;
  const Place place = place_of(address);
  if (place.kind != Place::kElsewhere) {
    if (!place.object.contains(address)) report_access(access, address, frame);
    if (access.range.end > place.object.end) report_access(access, place.object.end, frame);
  }
  // What is left of a large object is allowed as it comes to be used.
  if (heap::kHeapRange.contains(address) && access.range.size() <= kLongestScan)
    allow(place.kind == Place::kLive ? place.object & span_around(address) : span_around(address));
}

void check_free(Address object, Address caller, const Frame& frame) {
  const Place place = heap::kHeapRange.contains(object) ? place_of(object) : Place{};
  if (place.kind == Place::kElsewhere) return;
  if (place.object.begin != object) report_free(object, frame);
  const process::RuntimeScope scope;
  note_free(place.object, caller);
}

}  // namespace nv::checked
