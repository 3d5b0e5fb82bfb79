// A thread's stack of free small blocks for each size class, so that most calls take no lock.
//
// The blocks come from a source, to which they count as taken. It has these static members:
//
//   size_t kDepth                                   The most that capacity() returns.
//   size_t capacity(size_class)                     Half of a full stack goes back.
//   size_t take(size_class, span<Address>)          Fills the start of the span, and returns how much.
//   void give(size_class, span<const Address>)
#pragma once

#include <algorithm>
#include <span>

#include "heap/layout.h"

namespace nv::heap {

template <class Source>
class ThreadCache {
 public:
  // Returns 0 if there is no room.
  Address take(size_t size_class) {
    return counts_[size_class] != 0 ? blocks_[size_class][--counts_[size_class]]
                                    : refill_and_take(size_class);
  }

  void give(size_t size_class, Address block) {
    if (counts_[size_class] == Source::capacity(size_class)) return shorten_and_give(size_class, block);
    blocks_[size_class][counts_[size_class]++] = block;
  }

  bool holds(size_t size_class, Address block) const {
    const auto end = blocks_[size_class].begin() + counts_[size_class];
    return std::find(blocks_[size_class].begin(), end, block) != end;
  }

  // Gives all back, and returns whether there were any.
  bool flush() {
    const bool had_blocks = counts_ != Counts{};
    for (size_t size_class = 0; size_class < kClassCount; ++size_class) shorten(size_class, 0);
    return had_blocks;
  }

  // In a new thread, whose creator still has these blocks.
  void forget() { counts_ = {}; }

 private:
  using Counts = std::array<uint32_t, kClassCount>;

  // These two are tail calls, so that the fast paths save no registers.
  [[gnu::noinline]] Address refill_and_take(size_t size_class) {
    counts_[size_class] = static_cast<uint32_t>(Source::take(size_class, blocks_[size_class]));
    return counts_[size_class] != 0 ? blocks_[size_class][--counts_[size_class]] : 0;
  }

  [[gnu::noinline]] void shorten_and_give(size_t size_class, Address block) {
    shorten(size_class, counts_[size_class] / 2);
    blocks_[size_class][counts_[size_class]++] = block;
  }

  void shorten(size_t size_class, uint32_t kept) {
    const uint32_t count = std::exchange(counts_[size_class], kept);
    if (count != kept) Source::give(size_class, std::span(blocks_[size_class]).subspan(kept, count - kept));
  }

  Counts counts_{};
  std::array<std::array<Address, Source::kDepth>, kClassCount> blocks_{};
};

}  // namespace nv::heap
