#include "heap/free_lists.h"

#include "commit/state.h"
#include "heap/heap.h"
#include "heap/observers.h"

namespace nv::heap {

NV_SHARED_STATE(FreeLists, free_lists, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

// The records lie apart from the bitmaps, since every free reads one. A new slab's bitmap stays untouched.
struct VolatileLayout {
  static constexpr uint64_t kAllTaken = 0;
  static constexpr int kMostTries = 16;

  static Span& span(SpanIndex index) { return free_lists.spans[index]; }
  static Bitmap& bitmap(SpanIndex index) { return free_lists.bitmaps[index]; }
  static Address address_of_span(SpanIndex index) { return heap::address_of_span(index); }
  static SpanIndex span_at(Address address) { return span_of(address); }
  static SpanIndex top() { return span_count(); }
};

constexpr Allocator<VolatileLayout> kAllocator;
constexpr FreeExtents kDirty{Span::kFree, free_lists.of_spans.dirty};
constexpr FreeExtents kZeroed{Span::kFreeAndZero, free_lists.of_spans.zeroed};

bool serves_malloc() { return commit::options.settings->persist == config::Persist::kHeap; }

void report_size() {
  if (serves_malloc()) process::note_heap_size(free_lists.of_spans.used_spans * kSpanSize);
}

bool grow_spans(SpanIndex count) {
  if (count > kHeapRange.size() / kSpanSize ||
      observers.of_blocks.any(&BlockObserver::forbids_growth, address_of_span(count)) ||
      !commit::extend(address_of_span(count)) || !commit::extend(address_of_record(count)) ||
      !free_lists.spans.reserve(count) || !free_lists.bitmaps.reserve(count)) {
    return false;
  }
  free_lists.span_count = count;
  return true;
}

void add_dirty(Extent extent) {
  kAllocator.add_free(kDirty, extent);
  free_lists.of_spans.dirty_spans += extent.length;
}

// Needs the lock of its class.
void read_marks(FreeLists::OfClass& lists, SpanIndex index) {
  Span& slab = free_lists.spans[index];
  const SizeClass& shape = kClasses[slab.size_class];
  kAllocator.unlink(lists.unread_slabs, index);
  for (size_t block = 0; block < shape.count; ++block) {
    if (!at<const Mark>(address_of_span(index))[block].is_free()) continue;
    kAllocator.flip_bit(index, block);
    --slab.taken_blocks;
  }
  if (slab.taken_blocks != shape.count) kAllocator.link(lists.open_slabs, index);
  std::atomic_ref(slab.kind).store(Span::kSlab, std::memory_order_release);
}

uint32_t length_of_stored(SpanIndex span) {
  if (!record_of(span).is_plausible_at(span, owners.last))
    refuse_metadata("the record of the span at ", address_of_span(span));
  return record_of(span).spans();
}

void cover_stored(SpanIndex count) {
  if (count > span_count() && !grow_spans(count))
    os::fatal("the store is too large for this address space (see ulimit -v)");
}

}  // namespace

bool may_take(size_t size) { return !serves_malloc() || process::may_allocate(size); }

Taken take_spans(uint32_t length, uint32_t alignment) {
  const uint32_t padded = length + alignment - 1;
  FreeLists::OfSpans& lists = free_lists.of_spans;
  const os::Locked locked(lists.lock);
  // What is dirty is likely to be in memory still.
  Extent found = kAllocator.take_free(kDirty, padded);
  const bool dirty = found.length != 0;
  if (!dirty) found = kAllocator.take_free(kZeroed, padded);
  if (found.length == 0) {
    found = {span_count(), padded};
    if (!grow_spans(found.end())) return {};
  }
  dirty ? lists.dirty_spans -= length : lists.used_spans += length;
  report_size();
  return {kAllocator.trim(dirty ? kDirty : kZeroed, found, length, alignment), dirty};
}

void give_spans(Extent extent) {
  FreeLists::OfSpans& lists = free_lists.of_spans;
  const os::Locked locked(lists.lock);
  add_dirty(extent);
  while (lists.dirty_spans > lists.most_dirty_spans) {
    const Link largest =
        *std::find_if(lists.dirty.rbegin(), lists.dirty.rend(), [](Link first) { return first != 0; });
    const Extent surplus = kAllocator.remove_free(kDirty, largest - 1);
    commit::discard(bytes_of(surplus));
    kAllocator.add_free(kZeroed, surplus);
    lists.dirty_spans -= surplus.length;
    lists.used_spans -= surplus.length;
  }
  report_size();
}

size_t take_blocks(size_t size_class, std::span<Address> blocks) {
  FreeLists::OfClass& lists = free_lists.of_class[size_class];
  const os::Locked locked(lists.lock);
  // Reading a slab loads it, so a search through full ones is cut short rather than load the whole image.
  constexpr int kMostReads = 16;
  for (int reads = 0; lists.open_slabs == 0 && lists.unread_slabs != 0 && reads < kMostReads; ++reads)
    read_marks(lists, lists.unread_slabs - 1);
  return kAllocator.take_blocks(lists.open_slabs, size_class, blocks);
}

void give_blocks(size_t size_class, std::span<const Address> blocks, void (*retire)(SpanIndex)) {
  FreeLists::OfClass& lists = free_lists.of_class[size_class];
  const os::Locked locked(lists.lock);
  for (const Address block : blocks) {
    if (kAllocator.give_block(lists.open_slabs, block)) retire(span_of(block));
  }
}

void add_slab(SpanIndex span, size_t size_class, Span::Kind kind) {
  const auto count = static_cast<uint16_t>(kClasses[size_class].count);
  free_lists.spans[span] = {kind, static_cast<uint8_t>(size_class), count, 1, 0, 0};
  if (kind == Span::kUnreadSlab) kAllocator.link(free_lists.of_class[size_class].unread_slabs, span);
}

void read_slab(SpanIndex span) {
  FreeLists::OfClass& lists = free_lists.of_class[free_lists.spans[span].size_class];
  const os::Locked locked(lists.lock);
  if (free_lists.spans[span].kind == Span::kUnreadSlab) read_marks(lists, span);
}

void recover_free_lists(const store::AreaSizes& sizes) {
  const auto recorded = static_cast<SpanIndex>(sizes[store::kSpanArea] / sizeof(SpanRecord));
  // Beyond both the image and the last block, all is zero.
  auto count = static_cast<SpanIndex>(align_up(sizes[store::kHeapArea], kSpanSize) / kSpanSize);
  for (SpanIndex span = 0; span < recorded; span += length_of_stored(span)) {
    if (record_of(span).kind != SpanKind::kFree) count = std::max(count, span + length_of_stored(span));
  }
  cover_stored(count);
  free_lists.of_spans.used_spans = count;
  SpanIndex free_from = 0;
  for (SpanIndex span = 0; span < std::min(count, recorded); span += record_of(span).spans()) {
    const SpanRecord record = record_of(span);
    if (record.kind == SpanKind::kFree) continue;
    if (record.kind == SpanKind::kSlab) add_slab(span, record.size_class, Span::kUnreadSlab);
    add_dirty({free_from, span - free_from});
    free_from = span + record.spans();
  }
  add_dirty({free_from, count - free_from});
}

void follow_spans(ByteRange records) {
  for (auto span = static_cast<SpanIndex>((records.begin - address_of_record(0)) / sizeof(SpanRecord));
       address_of_record(span) < records.end; ++span) {
    const SpanRecord record = record_of(span);
    if (record.kind != SpanKind::kFree) cover_stored(span + length_of_stored(span));
    if (span < span_count()) free_lists.spans[span] = {};
    if (record.kind == SpanKind::kSlab) add_slab(span, record.size_class);
  }
}

}  // namespace nv::heap
