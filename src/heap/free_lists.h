// The heap's free spans and blocks that all threads share. They are volatile, and follow from its marks.
//
// To the allocator, a block is taken from when it leaves these lists until its free has settled.
#pragma once

#include <atomic>

#include "heap/allocator.h"
#include "heap/volatile_table.h"
#include "os/futex.h"

namespace nv::heap {

struct FreeLists {
  struct alignas(64) OfClass {
    os::Lock lock;
    Link open_slabs;
    Link unread_slabs;  // From an earlier run. Their free blocks have yet to be found.
  };

  // Zeroed extents are kept apart, so that a small free does not make a large one of them look dirty.
  struct alignas(64) OfSpans {
    os::Lock lock;
    Bins dirty;
    Bins zeroed;
    size_t dirty_spans;
    size_t used_spans;  // All but the zeroed.
    size_t most_dirty_spans;
  };

  std::atomic<SpanIndex> span_count;
  VolatileTable<Span, 0> spans;
  VolatileTable<Bitmap, 1> bitmaps;
  OfSpans of_spans;
  std::array<OfClass, kClassCount> of_class;
};
NV_EXTERN FreeLists free_lists;

inline SpanIndex span_count() { return free_lists.span_count.load(std::memory_order_relaxed); }
inline SpanRecord& record_of(SpanIndex span) { return *at<SpanRecord>(address_of_record(span)); }
inline ByteRange bytes_of(Extent extent) {
  return {address_of_span(extent.first), address_of_span(extent.end())};
}

struct Taken {
  Extent extent;  // Empty if there was no room.
  bool dirty;     // It may hold something other than zeros.
};

// malloc refuses what the kernel would. Named memory lies in its store, and may be far larger than memory.
bool may_take(size_t size);
Taken take_spans(uint32_t length, uint32_t alignment);
// Returns how many it found.
size_t take_blocks(size_t size_class, std::span<Address> blocks);
// The frees must have settled. A slab that is left empty goes to `retire`.
void give_spans(Extent extent);
void give_blocks(size_t size_class, std::span<const Address> blocks, void (*retire)(SpanIndex));

// Makes a span that was taken into a slab, with all of its blocks taken.
void add_slab(SpanIndex span, size_t size_class, Span::Kind kind = Span::kSlab);
// Finds the free blocks of a slab from an earlier run.
void read_slab(SpanIndex span);

// Null if the span is no slab. Call it before freeing any block there.
inline const SizeClass* shape_of_slab(SpanIndex index) {
  Span& span = free_lists.spans[index];
  // Acquires what read_slab() has found.
  const Span::Kind kind = std::atomic_ref(span.kind).load(std::memory_order_acquire);
  if (kind == Span::kUnreadSlab) read_slab(index);
  return kind == Span::kSlab || kind == Span::kUnreadSlab ? &kClasses[span.size_class] : nullptr;
}

// Rebuilds the lists from the records of a store that has just been attached.
void recover_free_lists(const store::AreaSizes& sizes);
// Instead of that: learns only the shapes of the spans whose records lie in the range, and lists nothing.
void follow_spans(ByteRange records);

}  // namespace nv::heap
