// An arena: a range of memory with an allocator of its own, whose table is all of its metadata.
//
// The metadata lies apart from the blocks, so that the two can be protected apart, and a thread can allocate
// where it may not write. It holds no address, and all zeros are an empty arena. Callers take turns.
// Header and Record are stored, and so are part of the store's format.
#pragma once

#include <climits>

#include "heap/allocator.h"

namespace nv::heap {

class ArenaLayout {
 public:
  struct Root {
    uint64_t offset;  // From the arena's start, or 0.
    uint64_t size;
  };

  struct alignas(512) Header {
    SpanIndex top;
    Link reserved;  // Spans that the arena's user has set aside. A stored arena has none.
    uint64_t live_blocks;
    Root root;
    std::array<Link, kClassCount> open_slabs;
    Bins free_extents;
  };

  // One for each span follows the header.
  struct Record {
    Span span;
    Bitmap live;
  };
  static_assert(sizeof(Record) == 528 && sizeof(Header) == 512);

  static constexpr uint64_t kAllTaken = UINT64_MAX;
  // An arena cannot grow, so it must find whatever room it has.
  static constexpr int kMostTries = INT_MAX;

  constexpr explicit ArenaLayout(ByteRange range) : ArenaLayout(range, range.size() / 64) {}
  constexpr ArenaLayout(ByteRange range, size_t metadata_size)
      : range_(range), metadata_size_(metadata_size) {}

  // The least that the metadata takes, for that much data.
  static constexpr size_t metadata_for(size_t size) {
    return sizeof(Header) + size / kSpanSize * sizeof(Record);
  }

  constexpr ByteRange metadata() const { return ByteRange::sized(range_.begin, metadata_size_); }
  constexpr ByteRange data() const { return {metadata().end, range_.end}; }
  // All that has ever been handed out, and its metadata.
  ByteRange used_data() const { return {data().begin, address_of_span(top())}; }
  ByteRange used_metadata() const { return ByteRange{range_.begin, address_of_record(top())}.whole_pages(); }

  Header& header() const { return *at<Header>(range_.begin); }
  SpanIndex top() const { return header().top; }
  Address address_of_record(SpanIndex index) const { return range_.begin + metadata_for(index * kSpanSize); }
  Span& span(SpanIndex index) const { return at<Record>(address_of_record(index))->span; }
  Bitmap& bitmap(SpanIndex index) const { return at<Record>(address_of_record(index))->live; }
  Address address_of_span(SpanIndex index) const { return data().begin + index * kSpanSize; }
  SpanIndex span_at(Address address) const { return (address - data().begin) / kSpanSize; }

 private:
  ByteRange range_;
  size_t metadata_size_;
};

class Arena : public Allocator<ArenaLayout> {
 public:
  using Allocator::Allocator;

  struct Block {
    Address address = 0;
    size_t size = 0;
    bool is_fresh = false;  // It has never been handed out before.
  };

  // These return an empty block, or a count of 0, if there is no room. Spans do not count as a live block.
  Block allocate(size_t size, size_t alignment) const;
  size_t allocate_small(size_t size_class, std::span<Address> blocks) const;
  Block take_spans(size_t size, size_t alignment, Span::Kind kind) const;
  // Returns how much it has added to the free extents.
  size_t deallocate(Address block) const;

  // The size of the live block that starts here, or 0. A block's owner may ask out of turn.
  size_t size_of(Address block) const;
  // The same for a small block among the data, or kNoClass.
  size_t class_of(Address block) const {
    const Span& slab = span(span_at(block));
    const SizeClass& shape = kClasses[slab.size_class];
    const bool is_live = slab.kind == Span::kSlab && shape.starts_block(block % kSpanSize) &&
                         is_taken(span_at(block), shape.index_at(block % kSpanSize));
    return is_live ? slab.size_class : kNoClass;
  }

  bool is_empty() const { return header().live_blocks == 0; }
  Root& root() const { return header().root; }
  FreeExtents free_extents() const { return {Span::kFree, header().free_extents}; }

  template <class Visit>
  void for_each_free_extent(Visit visit) const {
    for (Link extent : header().free_extents) {
      for (; extent != 0; extent = span(extent - 1).next)
        visit(bytes_of({extent - 1, span(extent - 1).length}));
    }
  }
};

}  // namespace nv::heap
