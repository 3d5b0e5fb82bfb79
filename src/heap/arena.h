// The allocator of a domain, a space or a pool.
//
// Its metadata lies apart from its blocks, so that they can be protected apart, and a thread can allocate
// where it may not write. They hold no address, and all zeros are an empty arena. Callers take turns.
//
// Stored metadata is as docs/store.md specifies them.
#pragma once

#include "heap/layout.h"

namespace nv::heap {

class Arena {
 public:
  constexpr explicit Arena(ByteRange range) : Arena(range, range.size() / kMetadataShare) {}
  constexpr Arena(ByteRange range, size_t metadata_size) : range_(range), metadata_size_(metadata_size) {}

  // The least that the metadata take, for that much data.
  static constexpr size_t metadata_for(size_t size) {
    return sizeof(Header) + size / kSpanSize * sizeof(Span);
  }

  constexpr ByteRange metadata() const { return ByteRange::sized(range_.begin, metadata_size_); }
  constexpr ByteRange data() const { return {metadata().end, range_.end}; }
  // All that has ever been handed out, and its metadata.
  ByteRange used_data() const { return {data().begin, address_of_span(header().top)}; }
  ByteRange used_metadata() const {
    return ByteRange{range_.begin, address_of(&span(header().top))}.whole_pages();
  }

  struct Block {
    Address address = 0;
    size_t size = 0;
    bool is_fresh = false;  // It has never been handed out before.
  };

  static constexpr size_t kNoClass = kClassCount;

  // These return an empty block if there is no room.
  Block allocate(size_t size, size_t alignment) const;
  Block allocate_small(size_t size_class) const;
  // The size of the live block that starts here, or 0. A block's owner may ask out of turn.
  size_t size_of(Address block) const;
  // The same for a small block among the data, or kNoClass.
  size_t class_of(Address block) const;
  // Returns how much it has added to the free extents.
  size_t deallocate(Address block) const;
  template <class Visit>
  void for_each_free_extent(Visit visit) const {
    for (Link extent : header().free_extents) {
      for (; extent != 0; extent = span(extent - 1).next)
        visit(ByteRange::sized(address_of_span(extent - 1), span(extent - 1).length * kSpanSize));
    }
  }
  // Nothing that has been used so far is ever handed out again. Returns how much that is.
  size_t retire() const;
  // In place of deallocate(), for a block from before that.
  void forget_retired(Address block) const;
  // Stacks do not count.
  bool is_empty() const { return header().live_blocks == 0; }

  // A stack is only ever reused as a stack of the same shape, since a sealed thread cannot take a guard away.
  Address allocate_stack(size_t size, size_t guard) const;
  void deallocate_stack(Address stack) const;

  struct Root {
    uint64_t offset;  // From the arena's start, or 0.
    uint64_t size;
  };
  Root& root() const { return header().root; }

 protected:
  // The command audits stored metadata with these.
  static constexpr size_t kMetadataShare = 64;
  // One more than a span's index, so that 0 can end a list.
  using Link = uint32_t;

  struct Span {
    // The first and last spans of a free extent are marked, and the first of anything else.
    enum Kind : uint8_t { kUnmarked, kFree, kSlab, kLarge, kStack } kind;
    uint8_t size_class;
    uint16_t live_blocks;  // Of a slab. A stack has the length of its guard here.
    uint32_t length;
    Link next;
    Link previous;
    std::array<uint64_t, kMostBlocks / 64> live;
  };

  struct alignas(512) Header {
    uint32_t top;  // No span from here on has been used.
    Link spare_stacks;
    uint64_t live_blocks;
    Root root;
    std::array<Link, kClassCount> open_slabs;
    std::array<Link, 32> free_extents;  // By the width of their length.
  };
  static_assert(sizeof(Span) == 528 && sizeof(Header) == 512);

  Header& header() const { return *at<Header>(range_.begin); }
  Span& span(size_t index) const { return at<Span>(range_.begin + sizeof(Header))[index]; }
  Address address_of_span(size_t index) const { return data().begin + index * kSpanSize; }
  uint32_t span_at(Address address) const { return (address - data().begin) / kSpanSize; }

  void link(Link& list, uint32_t index) const;

 private:
  void unlink(Link& list, uint32_t index) const;
  void mark_free(uint32_t first, uint32_t length) const;
  void unmark_free(uint32_t first) const;
  Block take_spans(size_t size, size_t alignment, Span::Kind kind) const;
  size_t give_spans(uint32_t first) const;

  ByteRange range_;
  size_t metadata_size_;
};

inline size_t Arena::class_of(Address block) const {
  const Span& slab = span(span_at(block));
  const size_t offset = block % kSpanSize;
  const SizeClass& shape = kClasses[slab.size_class];
  if (slab.kind != Span::kSlab || offset < shape.first) return kNoClass;
  const size_t index = shape.index_at(offset);
  if ((slab.live[index / 64] >> index % 64 & 1) == 0 || shape.first + index * shape.size != offset)
      [[unlikely]] {
    return kNoClass;
  }
  return slab.size_class;
}

}  // namespace nv::heap
