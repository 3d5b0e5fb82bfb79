// The allocator: how spans are split, merged and cut into slabs. The heap and every arena use it.
//
// It works on a table with a record for each span, and a bitmap for each slab. Where those lie is up to a
// layout. An arena's are its metadata (arena.h), and the heap's are volatile (free_lists.h). A layout has:
//
//   Span& span(SpanIndex)            Bitmap& bitmap(SpanIndex)
//   Address address_of_span(index)   SpanIndex span_at(Address)
//   SpanIndex top()                  No span from here on has been used.
//   uint64_t kAllTaken               A word of a bitmap without a free block: all zeros, or all ones.
//   int kMostTries                   How many extents of one bin are looked at.
//
// Each function takes the list that it changes, and callers take turns on that list. Invariants:
//   - No two free extents of one kind are neighbours.
//   - The bitmap of a span that is no slab is zero.
#pragma once

#include <algorithm>
#include <span>

#include "heap/layout.h"

namespace nv::heap {

// One more than the index of a record, so that 0 can end a list.
using Link = uint32_t;

struct Span {
  // The first and last spans of a free extent are marked. Kinds after kLarge are never stored.
  enum Kind : uint8_t { kUnmarked, kFree, kSlab, kLarge, kReserved, kFreeAndZero, kUnreadSlab } kind;
  uint8_t size_class;
  uint16_t taken_blocks;
  uint32_t length;
  Link next;
  Link previous;
};

using Bitmap = std::array<uint64_t, kMostBlocks / 64>;

struct Extent {
  SpanIndex first = 0;
  uint32_t length = 0;

  SpanIndex end() const { return first + length; }
};

// Lists of free extents, by the bit width of their length.
using Bins = std::array<Link, 32>;

struct FreeExtents {
  Span::Kind kind;
  Bins& bins;
};

template <class Layout>
class Allocator : public Layout {
 public:
  using Layout::address_of_span;
  using Layout::bitmap;
  using Layout::Layout;
  using Layout::span;
  using Layout::span_at;

  ByteRange bytes_of(Extent extent) const {
    return {address_of_span(extent.first), address_of_span(extent.end())};
  }

  void link(Link& list, SpanIndex index) const {
    span(index).previous = 0;
    span(index).next = std::exchange(list, index + 1);
    if (span(index).next != 0) span(span(index).next - 1).previous = index + 1;
  }

  void unlink(Link& list, SpanIndex index) const {
    const Link before = span(index).previous;
    const Link after = span(index).next;
    (before == 0 ? list : span(before - 1).next) = after;
    if (after != 0) span(after - 1).previous = before;
  }

  void add_free(FreeExtents free, Extent extent) const {
    if (extent.length == 0) return;
    if (extent.end() < Layout::top() && span(extent.end()).kind == free.kind)
      extent.length += remove_free(free, extent.end()).length;
    if (extent.first != 0 && span(extent.first - 1).kind == free.kind) {
      const Extent below = remove_free(free, extent.first - span(extent.first - 1).length);
      extent = {below.first, below.length + extent.length};
    }
    for (const SpanIndex end : {extent.first, extent.end() - 1}) {
      span(end).kind = free.kind;
      span(end).length = extent.length;
    }
    link(free.bins[std::bit_width(extent.length)], extent.first);
  }

  Extent remove_free(FreeExtents free, SpanIndex first) const {
    const Extent extent{first, span(first).length};
    unlink(free.bins[std::bit_width(extent.length)], first);
    span(first).kind = span(extent.end() - 1).kind = Span::kUnmarked;
    return extent;
  }

  // Removes an extent of at least that length. Returns an empty one if it finds none.
  Extent take_free(FreeExtents free, uint32_t length) const {
    for (size_t bin = std::bit_width(length); bin < free.bins.size(); ++bin) {
      Link next = free.bins[bin];
      for (int tries = 0; next != 0 && tries < Layout::kMostTries; ++tries) {
        if (span(next - 1).length >= length) return remove_free(free, next - 1);
        next = span(next - 1).next;
      }
    }
    return {};
  }

  // Returns an aligned part of what was taken, and frees the rest. The alignment is in spans.
  Extent trim(FreeExtents free, Extent taken, uint32_t length, uint32_t alignment) const {
    const Extent kept{span_at(align_up(address_of_span(taken.first), alignment * kSpanSize)), length};
    add_free(free, {taken.first, kept.first - taken.first});
    add_free(free, {kept.end(), taken.end() - kept.end()});
    return kept;
  }

  // `slabs` lists those of one size class that have room. Takes blocks from the first, and returns how many.
  // The lowest goes last, to be used first.
  size_t take_blocks(Link& slabs, size_t size_class, std::span<Address> blocks) const {
    if (slabs == 0) return 0;
    const SpanIndex slab = slabs - 1;
    const SizeClass& shape = kClasses[size_class];
    const Address start = address_of_span(slab);
    Bitmap& bits = bitmap(slab);
    const size_t count = std::min<size_t>(blocks.size(), shape.count - span(slab).taken_blocks);
    for (size_t left = count, word = count == 1 ? word_to_try(slab, shape) : 0; left != 0; ++word) {
      uint64_t free = bits[word] ^ Layout::kAllTaken;
      if (free == 0) continue;
      for (; free != 0 && left != 0; free &= free - 1)
        blocks[--left] = shape.block_in(start, word * 64 + std::countr_zero(free));
      bits[word] = free ^ Layout::kAllTaken;
    }
    if ((span(slab).taken_blocks += count) == shape.count) unlink(slabs, slab);
    return count;
  }

  // Returns whether that has emptied the slab, which is then on no list. The last one of a class stays, so
  // that one block coming and going does not make and free a slab each time.
  bool give_block(Link& slabs, Address block) const {
    const SpanIndex index = span_at(block);
    Span& slab = span(index);
    const SizeClass& shape = kClasses[slab.size_class];
    flip_bit(index, shape.index_at(block % kSpanSize));
    if (slab.taken_blocks-- == shape.count) link(slabs, index);
    if (slab.taken_blocks != 0 || (slab.next | slab.previous) == 0) return false;
    unlink(slabs, index);
    slab.kind = Span::kUnmarked;
    if (Layout::kAllTaken == 0) bitmap(index) = {};
    return true;
  }

  bool is_taken(SpanIndex slab, size_t block) const {
    return ((bitmap(slab)[block / 64] ^ Layout::kAllTaken) >> block % 64 & 1) == 0;
  }
  void flip_bit(SpanIndex slab, size_t block) const { bitmap(slab)[block / 64] ^= uint64_t{1} << block % 64; }

 private:
  // A slab that is filling from its start has its first free block in this word, which saves a search.
  size_t word_to_try(SpanIndex slab, const SizeClass& shape) const {
    const size_t word = span(slab).taken_blocks / 64;
    const uint64_t free = bitmap(slab)[word] ^ Layout::kAllTaken;
    return free != 0 && word * 64 + std::countr_zero(free) < shape.count ? word : 0;
  }
};

}  // namespace nv::heap
