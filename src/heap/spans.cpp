#include "heap/spans.h"

#include "commit/state.h"
#include "heap/heap.h"
#include "heap/watcher.h"
#include "os/futex.h"

namespace nv::heap {

constinit VolatileTable<SpanInfo, 0> span_info;
constinit VolatileTable<std::array<uint64_t, kMostBlocks / 64>, 1> free_bits;
constinit std::atomic<SpanIndex> span_count{0};

namespace {

constexpr size_t kBinCount = 26;

// Extents of one kind, by the width of their length. Only those of one kind merge, so that a small free does
// not make a large clean extent look dirty.
struct Pool {
  Use use;
  size_t spans = 0;
  std::array<SpanList, kBinCount> bins{};

  void remove(Extent extent) {
    bins[std::bit_width(extent.length)].remove(extent.first);
    span_info[extent.first].use = span_info[extent.end() - 1].use = Use::kOther;
    spans -= extent.length;
  }

  void add(Extent extent) {
    if (extent.length == 0) return;
    if (extent.first != 0 && span_info[extent.first - 1].use == use) {
      const uint32_t length = span_info[extent.first - 1].length;
      extent = {extent.first - length, extent.length + length};
      remove({extent.first, length});
    }
    if (extent.end() < span_count && span_info[extent.end()].use == use) {
      const Extent above{extent.end(), span_info[extent.end()].length};
      remove(above);
      extent.length += above.length;
    }
    for (const SpanIndex span : {extent.first, extent.end() - 1}) {
      span_info[span].use = use;
      span_info[span].length = extent.length;
    }
    bins[std::bit_width(extent.length)].push(extent.first);
    spans += extent.length;
  }

  Extent take(uint32_t length) {
    constexpr int kMostTries = 16;
    for (size_t bin = std::bit_width(length); bin < kBinCount; ++bin) {
      uint32_t link = bins[bin].front() + 1;
      for (int tries = 0; link != 0 && tries < kMostTries; ++tries, link = span_info[link - 1].next) {
        const Extent found{link - 1, span_info[link - 1].length};
        if (found.length < length) continue;
        remove(found);
        return found;
      }
    }
    return {};
  }

  Extent take_largest() {
    const auto bin =
        std::find_if_not(bins.rbegin(), bins.rend(), [](const SpanList& list) { return list.empty(); });
    return take(span_info[bin->front()].length);
  }
};

constinit os::Lock pool_lock;
constinit Pool clean{Use::kFreeClean};
constinit Pool dirty{Use::kFreeDirty};
constinit size_t retained_spans = 0;

bool serves_malloc() { return commit::options.settings->persist == config::Persist::kHeap; }

void report_size() {
  if (serves_malloc()) process::note_heap_size((span_count - clean.spans) * kSpanSize);
}

}  // namespace

void SpanList::push(SpanIndex span) {
  span_info[span].previous = 0;
  span_info[span].next = head_;
  if (head_ != 0) span_info[head_ - 1].previous = span + 1;
  head_ = span + 1;
}

void SpanList::remove(SpanIndex span) {
  const SpanInfo& info = span_info[span];
  (info.previous != 0 ? span_info[info.previous - 1].next : head_) = info.next;
  if (info.next != 0) span_info[info.next - 1].previous = info.previous;
}

bool may_take(size_t size) { return !serves_malloc() || process::may_allocate(size); }

void set_retention(size_t bytes) { retained_spans = bytes / kSpanSize; }

bool grow_spans(SpanIndex count) {
  if (count > kHeapRange.size() / kSpanSize || !commit::extend(address_of_span(count)) ||
      !commit::extend(address_of_record(count)) || !span_info.reserve(count) || !free_bits.reserve(count)) {
    return false;
  }
  if (watcher != nullptr && !watcher->growing(address_of_span(count))) return false;
  span_count = count;
  return true;
}

void add_recovered_spans(Extent extent) { dirty.add(extent); }

Taken take_spans(uint32_t length, uint32_t alignment) {
  const uint32_t padded = length + alignment - 1;
  const os::Locked locked(pool_lock);
  // What is dirty is likely to be in memory still.
  Pool* pool = &dirty;
  Extent found = dirty.take(padded);
  if (found.length == 0) found = (pool = &clean)->take(padded);
  if (found.length == 0) {
    found = {span_count, padded};
    if (!grow_spans(found.end())) return {};
  }
  const Extent wanted{span_of(align_up(found.bytes().begin, alignment * kSpanSize)), length};
  pool->add({found.first, wanted.first - found.first});
  pool->add({wanted.end(), found.end() - wanted.end()});
  report_size();
  return {wanted, pool == &dirty};
}

void give_spans(Extent extent) {
  const os::Locked locked(pool_lock);
  dirty.add(extent);
  while (dirty.spans > retained_spans) {
    const Extent surplus = dirty.take_largest();
    commit::discard(surplus.bytes());
    clean.add(surplus);
  }
  report_size();
}

}  // namespace nv::heap
