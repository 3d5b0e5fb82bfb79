#include "heap/thread_heap.h"

#include "commit/observer.h"
#include "commit/state.h"
#include "heap/free_spans.h"
#include "heap/guards.h"
#include "heap/heap.h"
#include "heap/journal.h"
#include "heap/names.h"
#include "heap/observers.h"
#include "heap/thread_cache.h"

namespace nv::heap {
namespace {

// Beyond this much unsettled memory, a thread releases early where the program cannot tell.
constexpr size_t kMostUnsettledSpans = 64 * kMiB / kSpanSize;
// A thread that frees what another allocates may never release, and the other would take new memory for ever.
constexpr ptrdiff_t kMostLooselyFreed = 16 * kMiB;
constexpr size_t kMostSpareSpans = kMiB / kSpanSize;
// Clearing a dirty extent from this size costs more than discarding it.
constexpr uint32_t kLargestCleared = kMiB / kSpanSize;

struct HeapSource {
  static constexpr size_t kDepth = 64;
  static size_t capacity(size_t size_class) {
    return std::clamp<size_t>(align_down(kClasses[size_class].count, 2), 4, kDepth);
  }
  static size_t take(size_t size_class, std::span<Address> blocks);
  static void give(size_t size_class, std::span<const Address> blocks);
};

// What the thread has freed, and nobody else may use yet.
struct Unsettled {
  std::array<os::Array<Address>, kClassCount> blocks;
  os::Array<Extent> extents;
  size_t spans = 0;
  ptrdiff_t growth = 0;  // In bytes, since the thread last tried to settle them.

  bool empty() const { return extents.empty() && std::ranges::all_of(blocks, &os::Array<Address>::empty); }
};

struct ThreadHeap {
  ThreadCache<HeapSource> cache;
  // What is left of each slab that this thread has made. Nobody else may use it until that has settled.
  std::array<ByteRange, kClassCount> fresh;
  Unsettled unsettled;
  // The extents that settled last. Their pages are likely to be open here, and would have to open elsewhere.
  os::Array<Extent> spare;

  // The arrays are not inherited. Their blocks are lost to a forked child, whose memory does not persist.
  void forget_unsettled() {
    unsettled = {};
    spare = {};
  }
};
NV_THREAD_STATE(ThreadHeap, own_heap, /*fork=*/&ThreadHeap::forget_unsettled, /*resume=*/os::kKept);

// What threads left behind while they depended on an open region.
struct Orphans {
  struct Entry {
    commit::Key key;
    Address address;
    uint32_t length;  // Of an extent. 0 for a small block.
  };

  os::Lock lock;
  VolatileTable<Entry, 2> entries;
  std::atomic<size_t> count;
  uint64_t keys_used;
};
NV_SHARED_STATE(Orphans, orphans, /*fork=*/os::kKept, /*resume=*/os::kKept);

void zero_if_wanted(Extent extent) {
  if (!guards.zeroes_freed) return;
  const bool discards = extent.length >= kLargestCleared || commit::has_raw_ranges();
  discards ? commit::discard(bytes_of(extent)) : os::clear_pages(bytes_of(extent));
}

void reuse_large(Extent extent) {
  if (commit::settles_at_once()) return give_spans(extent);
  os::Array<Extent>& extents = own_heap.unsettled.extents;
  own_heap.unsettled.spans += extent.length;
  own_heap.unsettled.growth += std::ssize(bytes_of(extent));
  if (!extents.empty() && extents.back().end() == extent.first) {
    extents.back().length += extent.length;
  } else {
    extents.push_back(extent);
  }
  commit::notify_when_settled();
}

// Looking at the latest few keeps this quick however many wait.
Extent take_from(os::Array<Extent>& extents, uint32_t length) {
  constexpr size_t kMostTries = 32;
  Extent* best = nullptr;
  for (Extent& each : std::span(extents).last(std::min(extents.size(), kMostTries))) {
    if (each.length >= length && (best == nullptr || each.length < best->length)) best = &each;
  }
  if (best == nullptr) return {};
  const Extent taken{best->first, length};
  *best = best->length == length ? extents.pop_back() : Extent{taken.end(), best->length - length};
  return taken;
}

Extent take_own(uint32_t length) {
  const Extent taken = take_from(own_heap.unsettled.extents, length);
  if (taken.length == 0) return take_from(own_heap.spare, length);
  own_heap.unsettled.spans -= length;
  own_heap.unsettled.growth -= std::ssize(bytes_of(taken));
  return taken;
}

void give_all(os::Array<Extent>& extents) {
  while (!extents.empty()) give_spans(extents.pop_back());
}

void retire_slab(SpanIndex span) {
  commit::refresh();
  write_metadata(record_of(span), {});
  zero_if_wanted({span, 1});
  reuse_large({span, 1});
}

void orphan_unsettled() {
  const os::Locked locked(orphans.lock);
  const commit::Key key = uint64_t{3} << 62 | ++orphans.keys_used;
  commit::pass_dependence(key);
  const auto add = [&](Address address, uint32_t length) {
    if (orphans.entries.reserve(orphans.count + 1)) orphans.entries[orphans.count++] = {key, address, length};
  };
  while (!own_heap.unsettled.extents.empty()) {
    const Extent extent = own_heap.unsettled.extents.pop_back();
    add(address_of_span(extent.first), extent.length);
  }
  for (os::Array<Address>& blocks : own_heap.unsettled.blocks) {
    while (!blocks.empty()) add(blocks.pop_back(), 0);
  }
}

void adopt_orphans() {
  // This can retire a slab, which a roll-back would bring back.
  if (orphans.count == 0 || journal.is_recording()) return;
  const os::Locked locked(orphans.lock);
  size_t kept = 0;
  bool waits = false;
  for (commit::Key key = 0;
       const Orphans::Entry orphan : std::span(&orphans.entries[0], orphans.count.load())) {
    if (std::exchange(key, orphan.key) != orphan.key) waits = commit::carries_dependence(key);
    if (waits) {
      orphans.entries[kept++] = orphan;
    } else if (orphan.length != 0) {
      give_spans({span_of(orphan.address), orphan.length});
    } else {
      give_blocks(free_lists.spans[span_of(orphan.address)].size_class, {&orphan.address, 1}, retire_slab);
    }
  }
  orphans.count = kept;
}

bool make_slab(size_t size_class) {
  if (!may_take(kSpanSize)) return false;
  const auto [extent, dirty] = take_large(1, 1, false);
  if (extent.length == 0) return false;
  const ByteRange slab = bytes_of(extent);
  write_empty_slab(extent.first, size_class, dirty);
  journal.note({Step::kMadeSlab, static_cast<uint32_t>(size_class), slab.begin});
  add_slab(extent.first, size_class);
  own_heap.fresh[size_class] = {kClasses[size_class].block_in(slab.begin, 0), slab.end};
  return true;
}

Address take_fresh(size_t size_class) {
  Address& next = own_heap.fresh[size_class].begin;
  return std::exchange(next, next + kClasses[size_class].size);
}

size_t HeapSource::take(size_t size_class, std::span<Address> blocks) {
  os::Array<Address>& unsettled = own_heap.unsettled.blocks[size_class];
  if (unsettled.empty() && own_heap.fresh[size_class].empty()) {
    const size_t count = take_blocks(size_class, blocks.first(capacity(size_class) / 2));
    // This thread's open pages may still show the blocks as their last owner's.
    commit::refresh();
    if (count != 0 || !make_slab(size_class)) return count;
  }
  if (!unsettled.empty()) own_heap.unsettled.growth -= kClasses[size_class].size;
  blocks[0] = unsettled.empty() ? take_fresh(size_class) : unsettled.pop_back();
  return 1;
}

void HeapSource::give(size_t size_class, std::span<const Address> blocks) {
  if (commit::settles_at_once()) return give_blocks(size_class, blocks, retire_slab);
  for (const Address block : blocks) own_heap.unsettled.blocks[size_class].push_back(block);
  own_heap.unsettled.growth += std::ssize(blocks) * kClasses[size_class].size;
  commit::notify_when_settled();
}

[[gnu::noinline]] void offer_to_observers(ByteRange block) {
  if (!observers.of_blocks.any(&BlockObserver::keeps, block)) reuse_block(block);
}

class CommitEvents final : public commit::Observer {
  void thread_started() override {
    own_heap.cache.forget();
    own_heap.fresh = {};
    own_heap.forget_unsettled();
    journal = {};
    observers.of_blocks.notify(&BlockObserver::thread_started);
  }

  bool thread_exiting() override {
    if (observers.of_blocks.any(&BlockObserver::thread_exiting)) return true;
    journal.clear();
    give_all(own_heap.spare);
    for (size_t size_class = 0; size_class < kClassCount; ++size_class) {
      while (!own_heap.fresh[size_class].empty()) own_heap.cache.give(size_class, take_fresh(size_class));
    }
    if (own_heap.cache.flush()) return true;
    if (own_heap.unsettled.empty()) return false;
    if (!commit::depends_on_open_region()) return true;
    orphan_unsettled();
    return false;
  }

  // The extents go first, because giving blocks back can retire slabs, which must settle in their turn.
  void settled() override {
    Unsettled& unsettled = own_heap.unsettled;
    if (!commit::options.has_names && unsettled.spans != 0 && unsettled.spans <= kMostSpareSpans)
      std::swap(unsettled.extents, own_heap.spare);
    give_all(unsettled.extents);
    unsettled.spans = 0;
    unsettled.growth = 0;
    for (size_t size_class = 0; size_class < kClassCount; ++size_class) {
      os::Array<Address>& blocks = unsettled.blocks[size_class];
      if (!blocks.empty()) give_blocks(size_class, blocks, retire_slab);
      blocks.clear();
    }
  }

  bool describe(Address address, os::Text& text) override { return describe_place(address, text); }
  void list_free_memory(os::Array<ByteRange>& ranges) override { list_recorded_free_spans(ranges); }
};
NV_SHARED_STATE(CommitEvents, commit_events, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

void start(size_t retention) {
  free_lists.of_spans.most_dirty_spans = retention / kSpanSize;
  commit::observers.add(commit_events);
}

Address take_small(size_t size_class) { return own_heap.cache.take(size_class); }

Taken take_large(uint32_t length, uint32_t alignment, bool zeroed) {
  const bool may_reuse = alignment == 1 && !(zeroed && length > kMostUnsettledSpans);
  if (const Extent reused = may_reuse ? take_own(length) : Extent{}; reused.length != 0)
    return {reused, true};
  adopt_orphans();
  Taken taken = take_spans(length, alignment);
  if (zeroed && length >= kLargestCleared && std::exchange(taken.dirty, false))
    commit::discard(bytes_of(taken.extent));
  commit::refresh();
  return taken;
}

void give_small(size_t size_class, Address block) {
  if (is_observed()) return offer_to_observers(ByteRange::sized(block, kClasses[size_class].size));
  own_heap.cache.give(size_class, block);
}

void give_large(Extent extent) {
  zero_if_wanted(extent);
  is_observed() ? offer_to_observers(bytes_of(extent)) : reuse_large(extent);
}

void reuse_block(ByteRange block) {
  if (block.size() < kSpanSize) return own_heap.cache.give(class_of(block.size()), block.begin);
  reuse_large({span_of(block.begin), spans_for(block.size())});
}

bool wants_early_release() { return own_heap.unsettled.spans > kMostUnsettledSpans; }

void settle_loose_frees() {
  if (own_heap.unsettled.growth <= kMostLooselyFreed) return;
  own_heap.unsettled.growth = 0;
  commit::end_loose_writes();
}

void write_empty_slab(SpanIndex span, size_t size_class, bool dirty) {
  write_metadata(record_of(span), {SpanKind::kSlab, static_cast<uint8_t>(size_class), {}, 0, 0});
  if (dirty)
    write_metadata(ByteRange::sized(address_of_span(span), align_up(kClasses[size_class].count, 8)), nullptr);
}

}  // namespace nv::heap
