#include "heap/arena.h"

namespace nv::heap {

Arena::Block Arena::take_spans(size_t size, size_t alignment, Span::Kind kind) const {
  if (size > data().size() || alignment > kGiB) return {};
  const uint32_t length = spans_for(size);
  const uint32_t padded = length + spans_for(alignment) - 1;
  Extent found = take_free(free_extents(), padded);
  const bool is_fresh = found.length == 0;
  if (is_fresh) {
    found = {top(), padded};
    if (bytes_of(found).end > data().end) return {};
    header().top = found.end();
  }
  const SpanIndex first = trim(free_extents(), found, length, spans_for(alignment)).first;
  span(first).kind = kind;
  span(first).length = length;
  return {address_of_span(first), length * kSpanSize, is_fresh};
}

size_t Arena::allocate_small(size_t size_class, std::span<Address> blocks) const {
  Link& slabs = header().open_slabs[size_class];
  if (slabs == 0) {
    const Address made = take_spans(kSpanSize, kSpanSize, Span::kSlab).address;
    if (made == 0) return 0;
    span(span_at(made)).size_class = static_cast<uint8_t>(size_class);
    link(slabs, span_at(made));
  }
  const size_t count = take_blocks(slabs, size_class, blocks);
  header().live_blocks += count;
  return count;
}

Arena::Block Arena::allocate(size_t size, size_t alignment) const {
  Block block;
  if (const size_t size_class = class_for(size, alignment); size_class != kNoClass) {
    if (allocate_small(size_class, {&block.address, 1}) != 0) block.size = kClasses[size_class].size;
  } else {
    block = take_spans(size, alignment, Span::kLarge);
    if (block.address != 0) ++header().live_blocks;
  }
  return block;
}

size_t Arena::size_of(Address block) const {
  if (!data().contains(block)) return 0;
  if (const size_t size_class = class_of(block); size_class != kNoClass) return kClasses[size_class].size;
  const Span& first = span(span_at(block));
  return first.kind == Span::kLarge && block % kSpanSize == 0 ? first.length * kSpanSize : 0;
}

size_t Arena::deallocate(Address block) const {
  Span& first = span(span_at(block));
  --header().live_blocks;
  if (root().offset == block - metadata().begin) root() = {};
  if (first.kind != Span::kLarge && !give_block(header().open_slabs[first.size_class], block)) return 0;
  const Extent freed{span_at(block), first.length};
  first.kind = Span::kUnmarked;
  add_free(free_extents(), freed);
  return freed.length * kSpanSize;
}

}  // namespace nv::heap
