#include "heap/thread_cache.h"

#include "heap/guards.h"
#include "heap/heap.h"
#include "heap/journal.h"
#include "heap/slabs.h"
#include "heap/watcher.h"
#include "os/futex.h"
#include "process/self.h"

namespace nv::heap {
namespace {

constexpr size_t kCacheSize = 64;
// Beyond this much unsettled memory, a thread releases early where the program cannot tell.
constexpr size_t kMostUnsettledSpans = 64 * kMiB / kSpanSize;
// Clearing a dirty extent from this size costs more than discarding it.
constexpr uint32_t kLargestCleared = kMiB / kSpanSize;

struct Bin {
  uint32_t count = 0;
  // What is left of a slab that this thread made. Nobody else may use it until its making has settled.
  ByteRange fresh;
  os::Array<Address> surplus;
};

struct Cache {
  std::array<Bin, kClassCount> bins{};
  os::Array<Extent> extents;
  size_t unsettled_spans = 0;
};

NV_PER_THREAD Cache cache;
NV_PER_THREAD Address blocks[kClassCount][kCacheSize] = {};

// What threads left behind while they depended on an open region. Entries with a length are extents.
struct Orphan {
  commit::Key key;
  Address address;
  uint32_t length;
};
constinit os::Lock orphan_lock;
constinit VolatileTable<Orphan, 2> orphans;
constinit std::atomic<size_t> orphan_count{0};
constinit uint64_t orphan_keys = 0;

size_t batch_size(size_t size_class) {
  return std::clamp<size_t>(kClasses[size_class].count / 2, 2, kCacheSize / 2);
}

void zero_if_wanted(Extent extent) {
  if (zeroes_freed)
    extent.length >= kLargestCleared || commit::has_raw_ranges() ? commit::discard(extent.bytes())
                                                                 : os::clear_pages(extent.bytes());
}

void reuse_large(Extent extent) {
  if (commit::settles_at_once()) return give_spans(extent);
  cache.unsettled_spans += extent.length;
  if (!cache.extents.empty() && cache.extents.back().end() == extent.first) {
    cache.extents.back().length += extent.length;
  } else {
    cache.extents.push_back(extent);
  }
  commit::notify_when_settled();
}

void retire_slab(SpanIndex span) {
  commit::refresh();
  write_metadata(record_of(span), {});
  zero_if_wanted({span, 1});
  reuse_large({span, 1});
}

void adopt_orphans() {
  // This can retire a slab, which a roll-back would bring back.
  if (orphan_count == 0 || journal.is_recording()) return;
  const os::Locked locked(orphan_lock);
  size_t kept = 0;
  bool waits = false;
  for (commit::Key key = 0; const Orphan orphan : std::span(&orphans[0], orphan_count.load())) {
    if (std::exchange(key, orphan.key) != orphan.key) waits = commit::carries_dependence(key);
    if (waits) {
      orphans[kept++] = orphan;
    } else if (orphan.length != 0) {
      give_spans({span_of(orphan.address), orphan.length});
    } else {
      give_blocks(span_info[span_of(orphan.address)].size_class, {&orphan.address, 1}, retire_slab);
    }
  }
  orphan_count = kept;
}

bool make_slab(size_t size_class) {
  if (!may_take(kSpanSize)) return false;
  const auto [extent, dirty] = take_large(1, 1, false);
  if (extent.length == 0) return false;
  const SizeClass& shape = kClasses[size_class];
  write_empty_slab(extent.first, size_class, dirty);
  journal.note({Step::kMadeSlab, static_cast<uint32_t>(size_class), extent.bytes().begin});
  span_info[extent.first].size_class = static_cast<uint8_t>(size_class);
  span_info[extent.first].use = Use::kSlab;
  cache.bins[size_class].fresh = {extent.bytes().begin + shape.first, extent.bytes().end};
  return true;
}

Address refill(size_t size_class) {
  Bin& bin = cache.bins[size_class];
  if (!bin.surplus.empty()) return bin.surplus.pop_back();
  if (bin.fresh.empty()) {
    bin.count = static_cast<uint32_t>(take_blocks(size_class, {blocks[size_class], batch_size(size_class)}));
    // This thread's open pages may still show the blocks as their last owner's.
    commit::refresh();
    if (bin.count != 0) return blocks[size_class][--bin.count];
    if (!make_slab(size_class)) return 0;
  }
  return std::exchange(bin.fresh.begin, bin.fresh.begin + kClasses[size_class].size);
}

void spill_bin(size_t size_class, size_t count) {
  Bin& bin = cache.bins[size_class];
  const std::span spilled(blocks[size_class] + (bin.count -= count), count);
  if (commit::settles_at_once()) return give_blocks(size_class, spilled, retire_slab);
  for (const Address block : spilled) bin.surplus.push_back(block);
  if (count != 0) commit::notify_when_settled();
}

void reuse_small(size_t size_class, Address block) {
  Bin& bin = cache.bins[size_class];
  if (bin.count == 2 * batch_size(size_class)) spill_bin(size_class, bin.count / 2);
  blocks[size_class][bin.count++] = block;
}

bool has_surplus() {
  return !cache.extents.empty() ||
         std::ranges::any_of(cache.bins, [](const Bin& bin) { return !bin.surplus.empty(); });
}

void orphan_surplus() {
  const os::Locked locked(orphan_lock);
  const commit::Key key = uint64_t{3} << 62 | ++orphan_keys;
  commit::pass_dependence(key);
  const auto add = [&](Address address, uint32_t length) {
    if (orphans.reserve(orphan_count + 1)) orphans[orphan_count++] = {key, address, length};
  };
  while (!cache.extents.empty())
    add(cache.extents.back().bytes().begin, cache.extents.back().length), cache.extents.pop_back();
  for (Bin& bin : cache.bins) {
    while (!bin.surplus.empty()) add(bin.surplus.pop_back(), 0);
  }
}

}  // namespace

Address take_small(size_t size_class) {
  Bin& bin = cache.bins[size_class];
  return bin.count != 0 ? blocks[size_class][--bin.count] : refill(size_class);
}

void give_small(size_t size_class, Address block) {
  if (watcher != nullptr) [[unlikely]]
    return watcher->keep(ByteRange::sized(block, kClasses[size_class].size));
  reuse_small(size_class, block);
}

Taken take_large(uint32_t length, uint32_t alignment, bool zeroed) {
  // Looking at the latest few keeps this quick however many wait.
  constexpr size_t kMostTries = 32;
  const bool may_reuse = alignment == 1 && !(zeroed && length > kMostUnsettledSpans);
  Extent* best = nullptr;
  for (Extent& extent : std::span(cache.extents.begin(), cache.extents.end())
                            .last(std::min(cache.extents.size(), kMostTries))) {
    if (may_reuse && extent.length >= length && (best == nullptr || extent.length < best->length))
      best = &extent;
  }
  if (best != nullptr) {
    const Extent taken{std::exchange(best->first, best->first + length), length};
    if ((best->length -= length) == 0) *best = cache.extents.back(), cache.extents.pop_back();
    cache.unsettled_spans -= length;
    return {taken, true};
  }
  adopt_orphans();
  Taken taken = take_spans(length, alignment);
  if (zeroed && length >= kLargestCleared && std::exchange(taken.dirty, false))
    commit::discard(taken.extent.bytes());
  commit::refresh();
  return taken;
}

void give_large(Extent extent) {
  zero_if_wanted(extent);
  watcher != nullptr ? watcher->keep(extent.bytes()) : reuse_large(extent);
}

void reuse_block(ByteRange block) {
  if (block.size() < kSpanSize) return reuse_small(class_of(block.size()), block.begin);
  reuse_large({span_of(block.begin), static_cast<uint32_t>(block.size() / kSpanSize)});
}

bool wants_early_release() { return cache.unsettled_spans > kMostUnsettledSpans; }

// The extents go first, because giving blocks back can retire slabs, which must settle in their turn.
void settled() {
  while (!cache.extents.empty()) give_spans(cache.extents.pop_back());
  cache.unsettled_spans = 0;
  for (size_t size_class = 0; size_class < kClassCount; ++size_class) {
    os::Array<Address>& surplus = cache.bins[size_class].surplus;
    if (!surplus.empty()) give_blocks(size_class, {surplus.begin(), surplus.end()}, retire_slab);
    surplus.clear();
  }
}

void thread_started() {
  cache = {};
  journal = {};
}

// The arrays were not inherited. The blocks in them are lost to the child, whose memory does not persist.
void forked() {
  journal = {};
  for (Bin& bin : cache.bins) bin.surplus = {};
  cache.extents = {};
  cache.unsettled_spans = 0;
}

bool thread_exiting() {
  journal.clear();
  bool spilled = false;
  for (size_t size_class = 0; size_class < kClassCount; ++size_class) {
    Bin& bin = cache.bins[size_class];
    spilled |= bin.count != 0 || !bin.fresh.empty();
    for (; !bin.fresh.empty(); bin.fresh.begin += kClasses[size_class].size)
      reuse_small(size_class, bin.fresh.begin);
    if (bin.count != 0) spill_bin(size_class, bin.count);
  }
  if (spilled || (has_surplus() && !commit::depends_on_open_region())) return true;
  if (has_surplus()) orphan_surplus();
  return false;
}

}  // namespace nv::heap
