// The pool of free spans that all threads share.
#pragma once

#include <atomic>

#include "heap/layout.h"
#include "heap/volatile_table.h"

namespace nv::heap {

struct Extent {
  SpanIndex first = 0;
  uint32_t length = 0;

  SpanIndex end() const { return first + length; }
  ByteRange bytes() const { return {address_of_span(first), address_of_span(end())}; }
};

enum class Use : uint8_t {
  kOther,  // Part of a large block, or in some thread's hands.
  kSlab,
  kUnreadSlab,  // From an earlier run. Its free blocks have yet to be found.
  kFreeClean,   // These two mark both ends of an extent in the pool.
  kFreeDirty,
};

// Links are one more than the index, so that 0 can end a list.
struct SpanInfo {
  std::atomic<Use> use;
  uint8_t size_class;
  uint16_t free_blocks;
  uint32_t length;
  uint32_t next;
  uint32_t previous;
};

NV_EXTERN VolatileTable<SpanInfo, 0> span_info;
// For each slab, a bit for each of its blocks that is in the shared pool.
NV_EXTERN VolatileTable<std::array<uint64_t, kMostBlocks / 64>, 1> free_bits;
NV_EXTERN std::atomic<SpanIndex> span_count;

inline SpanRecord& record_of(SpanIndex span) { return *at<SpanRecord>(address_of_record(span)); }

class SpanList {
 public:
  bool empty() const { return head_ == 0; }
  SpanIndex front() const { return head_ - 1; }
  void push(SpanIndex span);
  void remove(SpanIndex span);

 private:
  uint32_t head_ = 0;
};

struct Taken {
  Extent extent;  // Empty if there was no room.
  bool dirty;     // It may hold something other than zeros.
};

Taken take_spans(uint32_t length, uint32_t alignment);
// Their free must have settled.
void give_spans(Extent extent);

// For recovery: makes the first `count` spans known, and then adds those that are free.
bool grow_spans(SpanIndex count);
// malloc refuses what the kernel would. Named memory lies in its store, and may be far larger than memory.
bool may_take(size_t size);
void add_recovered_spans(Extent extent);

}  // namespace nv::heap
