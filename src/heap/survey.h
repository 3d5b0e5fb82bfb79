// Finding out from the metadata what lies at an address, in the heap or in an arena.
//
// `Memory` has read<T>(address), which gives the calling thread's view or a snapshot. A thread's view is
// right about the blocks that it may use, whatever other threads are doing to their neighbours.
#pragma once

#include "heap/arena.h"
#include "heap/canary.h"

namespace nv::heap {

struct OwnView {
  template <class T>
  T read(Address address) const {
    return *at<T>(address);
  }
};

struct Spot {
  enum Kind : uint8_t { kMetadata, kFree, kLive } kind;
  // A block; a slab's marks, or the gap after them; or in free memory outside slabs, a span.
  ByteRange range;
  // See Mark. Of metadata: whether they are the marks. The gap holds whatever the span held before.
  bool is_guarded;

  bool is_large() const { return range.size() >= kSpanSize; }
};

// Where large blocks were last seen to start. Each is checked before it is believed.
struct Hints {
  std::array<SpanIndex, 4096> by_span;
  SpanIndex last;
};

// The two stored layouts, as locate() reads them. A span that is not valid counts as unmarked.
template <class Memory>
class HeapMetadata {
 public:
  explicit HeapMetadata(const Memory& memory) : memory_(memory) {}

  static ByteRange data() { return kHeapRange; }

  Span span(SpanIndex index) const {
    const SpanRecord found = record(index);
    const bool is_slab = found.kind == SpanKind::kSlab && found.size_class < kClassCount;
    const Span::Kind kind = found.kind == SpanKind::kLarge ? Span::kLarge
                            : is_slab                      ? Span::kSlab
                                                           : Span::kUnmarked;
    return {kind, found.size_class, 0, found.length, 0, 0};
  }

  Mark mark(SpanIndex slab, size_t block) const {
    return memory_.template read<Mark>(address_of_span(slab) + block);
  }
  bool is_guarded(SpanIndex large) const { return record(large).mark.is_guarded(); }

  // The nearest span before this one that is marked, or 0.
  SpanIndex find_start(SpanIndex span) const {
    while (span != 0 && memory_.template read<uint64_t>(address_of_record(span)) == 0) --span;
    return span;
  }

 private:
  SpanRecord record(SpanIndex index) const {
    return memory_.template read<SpanRecord>(address_of_record(index));
  }

  const Memory& memory_;
};

// For an arena whose blocks are all guarded.
template <class Memory>
class ArenaMetadata {
 public:
  ArenaMetadata(const Memory& memory, Arena arena) : memory_(memory), arena_(arena) {}

  ByteRange data() const { return arena_.data(); }

  Span span(SpanIndex index) const {
    auto found = memory_.template read<Span>(arena_.address_of_record(index));
    if (found.kind > Span::kLarge || (found.kind == Span::kSlab && found.size_class >= kClassCount))
      found.kind = Span::kUnmarked;
    return found;
  }

  Mark mark(SpanIndex slab, size_t block) const {
    const Address bits = arena_.address_of_record(slab) + offsetof(Arena::Record, live);
    const bool is_live = (memory_.template read<uint8_t>(bits + block / 8) >> block % 8 & 1) != 0;
    return Mark::of(is_live ? BlockState::kAnonymous : BlockState::kFree, is_live);
  }
  static bool is_guarded(SpanIndex /*large*/) { return true; }

  // Going back is certain, but reads every record on the way. Going forwards leaps over blocks, and can go
  // astray among those that another thread is changing.
  SpanIndex find_start(SpanIndex index) const {
    const auto top = memory_.template read<SpanIndex>(arena_.metadata().begin + offsetof(Arena::Header, top));
    if (index >= top) return index;
    const SpanIndex near = go_back(index, 64);
    if (span(near).kind != Span::kUnmarked) return near;
    for (size_t next = 0, length = 0; next < near; next += length) {
      const Span each = span(next);
      length = each.kind == Span::kUnmarked ? 1 : std::max<size_t>(each.length, 1);
      if (each.kind == Span::kLarge && index - next < length) return next;
    }
    return go_back(near, 1 << 16);
  }

 private:
  SpanIndex go_back(SpanIndex index, size_t most) const {
    while (index != 0 && most-- != 0 && span(index).kind == Span::kUnmarked) --index;
    return index;
  }

  const Memory& memory_;
  Arena arena_;
};

// For an address among the metadata's data.
template <class Metadata>
[[gnu::always_inline]] inline Spot locate(const Metadata& metadata, Address address, Hints& hints) {
  const auto span = static_cast<SpanIndex>((address - metadata.data().begin) / kSpanSize);
  const Address span_start = align_down(address, kSpanSize);
  Span found = metadata.span(span);
  if (found.kind == Span::kSlab) {
    const SizeClass& shape = kClasses[found.size_class];
    if (address - span_start < shape.count)
      return {Spot::kMetadata, ByteRange::sized(span_start, shape.count), true};
    if (address - span_start < shape.first)
      return {Spot::kMetadata, {span_start + shape.count, span_start + shape.first}, false};
    const size_t block = shape.index_at(address - span_start);
    const Mark mark = metadata.mark(span, block);
    return {mark.is_free() ? Spot::kFree : Spot::kLive,
            ByteRange::sized(shape.block_in(span_start, block), shape.size), mark.is_guarded()};
  }
  SpanIndex start = span;
  const auto starts_at = [&](SpanIndex candidate) {
    return candidate <= span && (found = metadata.span(start = candidate)).kind == Span::kLarge &&
           span - start < found.length;
  };
  if (found.kind == Span::kUnmarked) {
    SpanIndex& hint = hints.by_span[span / 4 % hints.by_span.size()];
    if (!starts_at(hints.last) && !starts_at(hint) && !starts_at(metadata.find_start(span)))
      found.kind = Span::kFree;
    hints.last = hint = start;
  }
  if (found.kind != Span::kLarge) return {Spot::kFree, ByteRange::sized(span_start, kSpanSize), false};
  return {Spot::kLive, ByteRange::sized(metadata.data().begin + start * kSpanSize, found.length * kSpanSize),
          metadata.is_guarded(start)};
}

}  // namespace nv::heap
