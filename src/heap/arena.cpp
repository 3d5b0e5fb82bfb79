#include "heap/arena.h"

namespace nv::heap {

void Arena::link(Link& list, uint32_t index) const {
  span(index).previous = 0;
  span(index).next = std::exchange(list, index + 1);
  if (span(index).next != 0) span(span(index).next - 1).previous = index + 1;
}

void Arena::unlink(Link& list, uint32_t index) const {
  const Link before = span(index).previous;
  const Link after = span(index).next;
  (before == 0 ? list : span(before - 1).next) = after;
  if (after != 0) span(after - 1).previous = before;
}

void Arena::mark_free(uint32_t first, uint32_t length) const {
  if (length == 0) return;
  span(first).kind = span(first + length - 1).kind = Span::kFree;
  span(first).length = span(first + length - 1).length = length;
  link(header().free_extents[std::bit_width(length)], first);
}

void Arena::unmark_free(uint32_t first) const {
  const uint32_t length = span(first).length;
  unlink(header().free_extents[std::bit_width(length)], first);
  span(first).kind = span(first + length - 1).kind = Span::kUnmarked;
}

Arena::Block Arena::take_spans(size_t size, size_t alignment, Span::Kind kind) const {
  if (size > data().size() || alignment > kGiB) return {};
  const auto length = static_cast<uint32_t>(align_up(std::max<size_t>(size, 1), kSpanSize) / kSpanSize);
  const auto padded = static_cast<uint32_t>(length + std::max(alignment, kSpanSize) / kSpanSize - 1);
  Header& metadata = header();
  Link found = 0;
  for (size_t bin = std::bit_width(padded); bin < metadata.free_extents.size() && found == 0; ++bin) {
    for (found = metadata.free_extents[bin]; found != 0 && span(found - 1).length < padded;)
      found = span(found - 1).next;
  }
  const uint32_t begin = found != 0 ? found - 1 : metadata.top;
  const uint32_t end = begin + (found != 0 ? span(begin).length : padded);
  if (address_of_span(end) > range_.end) return {};
  if (found != 0) unmark_free(begin);
  metadata.top = std::max(metadata.top, end);
  const uint32_t first = span_at(align_up(address_of_span(begin), alignment));
  mark_free(begin, first - begin);
  mark_free(first + length, end - first - length);
  span(first).kind = kind;
  span(first).length = length;
  return {address_of_span(first), length * kSpanSize, found == 0};
}

size_t Arena::give_spans(uint32_t first) const {
  const size_t size = span(first).length * kSpanSize;
  uint32_t end = first + span(first).length;
  span(first).kind = Span::kUnmarked;
  if (end < header().top && span(end).kind == Span::kFree)
    unmark_free(std::exchange(end, end + span(end).length));
  if (first != 0 && span(first - 1).kind == Span::kFree) unmark_free(first -= span(first - 1).length);
  mark_free(first, end - first);
  return size;
}

Arena::Block Arena::allocate_small(size_t size_class) const {
  Link& slabs = header().open_slabs[size_class];
  if (slabs == 0) {
    const Block made = take_spans(kSpanSize, kSpanSize, Span::kSlab);
    if (made.address == 0) return {};
    span(span_at(made.address)).size_class = static_cast<uint8_t>(size_class);
    link(slabs, span_at(made.address));
  }
  const uint32_t index = slabs - 1;
  const SizeClass& shape = kClasses[size_class];
  Span& slab = span(index);
  // A slab that is filling from its start has its first free block here.
  size_t word = slab.live_blocks / 64;
  const auto first_free = [&] { return word * 64 + std::countr_one(slab.live[word]); };
  if (slab.live[word] == UINT64_MAX || first_free() >= shape.count) {
    for (word = 0; slab.live[word] == UINT64_MAX;) ++word;
  }
  const size_t block = first_free();
  slab.live[word] |= uint64_t{1} << block % 64;
  if (++slab.live_blocks == shape.count) unlink(slabs, index);
  ++header().live_blocks;
  return {address_of_span(index) + shape.first + block * shape.size, shape.size};
}

Arena::Block Arena::allocate(size_t size, size_t alignment) const {
  if (const size_t size_class = class_for(size, alignment); size_class != kNoClass)
    return allocate_small(size_class);
  const Block block = take_spans(size, alignment, Span::kLarge);
  if (block.address != 0) ++header().live_blocks;
  return block;
}

size_t Arena::size_of(Address block) const {
  if (!data().contains(block)) return 0;
  if (const size_t size_class = class_of(block); size_class != kNoClass) return kClasses[size_class].size;
  const Span& first = span(span_at(block));
  return first.kind == Span::kLarge && block % kSpanSize == 0 ? first.length * kSpanSize : 0;
}

size_t Arena::deallocate(Address block) const {
  const uint32_t index = span_at(block);
  Span& holder = span(index);
  --header().live_blocks;
  if (root().offset == block - range_.begin) root() = {};
  if (holder.kind == Span::kLarge) return give_spans(index);
  const SizeClass& shape = kClasses[holder.size_class];
  const size_t number = shape.index_at(block % kSpanSize);
  Link& slabs = header().open_slabs[holder.size_class];
  holder.live[number / 64] &= ~(uint64_t{1} << number % 64);
  if (holder.live_blocks-- == shape.count) link(slabs, index);
  // A class keeps its only open slab.
  if (holder.live_blocks != 0 || (holder.next | holder.previous) == 0) return 0;
  unlink(slabs, index);
  return give_spans(index);
}

size_t Arena::retire() const {
  for (const Link& extents : header().free_extents) {
    while (extents != 0) unmark_free(extents - 1);
  }
  header().open_slabs = {};
  header().spare_stacks = 0;
  root() = {};
  return used_data().size();
}

void Arena::forget_retired(Address block) const {
  Span& holder = span(span_at(block));
  --header().live_blocks;
  if (holder.kind == Span::kLarge) {
    holder.kind = Span::kUnmarked;
    return;
  }
  const size_t number = kClasses[holder.size_class].index_at(block % kSpanSize);
  holder.live[number / 64] &= ~(uint64_t{1} << number % 64);
}

Address Arena::allocate_stack(size_t size, size_t guard) const {
  for (Link spare = header().spare_stacks; spare != 0; spare = span(spare - 1).next) {
    if (span(spare - 1).length * kSpanSize != size || span(spare - 1).live_blocks * kSpanSize != guard)
      continue;
    unlink(header().spare_stacks, spare - 1);
    return address_of_span(spare - 1);
  }
  const Address stack = take_spans(size, kSpanSize, Span::kStack).address;
  if (stack != 0) span(span_at(stack)).live_blocks = static_cast<uint16_t>(guard / kSpanSize);
  return stack;
}

void Arena::deallocate_stack(Address stack) const { link(header().spare_stacks, span_at(stack)); }

}  // namespace nv::heap
