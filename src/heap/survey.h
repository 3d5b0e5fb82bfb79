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

struct SpanSummary {
  enum Kind : uint8_t { kUnmarked, kFree, kSlab, kLarge } kind;
  uint8_t size_class;
  bool is_guarded;
  uint32_t length;
};

template <class Memory>
class HeapMetadata {
 public:
  explicit HeapMetadata(const Memory& memory) : memory_(memory) {}

  static ByteRange data() { return kHeapRange; }

  SpanSummary summary(SpanIndex span) const {
    const auto record = memory_.template read<SpanRecord>(address_of_record(span));
    const SpanSummary::Kind kind = record.kind == SpanKind::kLarge ? SpanSummary::kLarge
                                   : record.kind == SpanKind::kSlab && record.size_class < kClassCount
                                       ? SpanSummary::kSlab
                                       : SpanSummary::kUnmarked;
    return {kind, record.size_class, record.mark.is_guarded(), record.length};
  }

  Mark mark(SpanIndex span, size_t block) const {
    return memory_.template read<Mark>(address_of_span(span) + block);
  }

  // The nearest span before this one that is marked, or 0.
  SpanIndex find_start(SpanIndex span) const {
    while (span != 0 && memory_.template read<uint64_t>(address_of_record(span)) == 0) --span;
    return span;
  }

 private:
  const Memory& memory_;
};

// Every block of a space or a pool is guarded.
template <class Memory>
class ArenaMetadata : private Arena {
 public:
  ArenaMetadata(const Memory& memory, Arena arena) : Arena(arena), memory_(memory) {}

  using Arena::data;

  SpanSummary summary(SpanIndex span) const {
    const auto head = memory_.template read<Head>(metadata().begin + record_offset(span));
    const bool is_valid =
        head.kind <= Span::kLarge && (head.kind != Span::kSlab || head.size_class < kClassCount);
    return {is_valid ? static_cast<SpanSummary::Kind>(head.kind) : SpanSummary::kUnmarked, head.size_class,
            true, head.length};
  }

  Mark mark(SpanIndex span, size_t block) const {
    const Address bits = metadata().begin + record_offset(span) + offsetof(Span, live);
    const bool is_live = (memory_.template read<uint8_t>(bits + block / 8) >> block % 8 & 1) != 0;
    return Mark::of(is_live ? BlockState::kAnonymous : BlockState::kFree, is_live);
  }

  // Going back is certain, but reads every record on the way. Going forwards leaps over blocks, and can go
  // astray among those that another thread is changing.
  SpanIndex find_start(SpanIndex span) const {
    const auto top = memory_.template read<uint32_t>(metadata().begin + offsetof(Header, top));
    SpanIndex start = span;
    const auto go_back = [&](size_t most) {
      while (start != 0 && most-- != 0 && summary(start).kind == SpanSummary::kUnmarked) --start;
      return summary(start).kind != SpanSummary::kUnmarked;
    };
    if (span >= top || go_back(64)) return start;
    for (size_t next = 0, length = 0; next < start; next += length) {
      const SpanSummary each = summary(next);
      length = each.kind == SpanSummary::kUnmarked ? 1 : std::max<size_t>(each.length, 1);
      if (each.kind == SpanSummary::kLarge && span - next < length) return next;
    }
    return go_back(1 << 16), start;
  }

 private:
  static constexpr size_t record_offset(SpanIndex span) { return metadata_for(span * kSpanSize); }

  struct Head {
    uint8_t kind;
    uint8_t size_class;
    uint32_t length;
  };
  static_assert(offsetof(Head, length) == offsetof(Span, length) && int{Span::kSlab} == SpanSummary::kSlab &&
                int{Span::kLarge} == SpanSummary::kLarge);

  const Memory& memory_;
};

// For an address among the metadata's data.
template <class Metadata>
[[gnu::always_inline]] inline Spot locate(const Metadata& metadata, Address address, Hints& hints) {
  const auto span = static_cast<SpanIndex>((address - metadata.data().begin) / kSpanSize);
  const Address span_start = align_down(address, kSpanSize);
  SpanSummary found = metadata.summary(span);
  if (found.kind == SpanSummary::kSlab) {
    const SizeClass& shape = kClasses[found.size_class];
    if (address - span_start < shape.count)
      return {Spot::kMetadata, ByteRange::sized(span_start, shape.count), true};
    if (address - span_start < shape.first)
      return {Spot::kMetadata, {span_start + shape.count, span_start + shape.first}, false};
    const size_t block = shape.index_at(address - span_start);
    const Mark mark = metadata.mark(span, block);
    return {mark.is_free() ? Spot::kFree : Spot::kLive,
            ByteRange::sized(span_start + shape.first + block * shape.size, shape.size), mark.is_guarded()};
  }
  SpanIndex start = span;
  const auto starts_at = [&](SpanIndex candidate) {
    return candidate <= span && (found = metadata.summary(start = candidate)).kind == SpanSummary::kLarge &&
           span - start < found.length;
  };
  if (found.kind == SpanSummary::kUnmarked) {
    SpanIndex& hint = hints.by_span[span / 4 % hints.by_span.size()];
    if (!starts_at(hints.last) && !starts_at(hint) && !starts_at(metadata.find_start(span)))
      found.kind = SpanSummary::kFree;
    hints.last = hint = start;
  }
  if (found.kind != SpanSummary::kLarge) return {Spot::kFree, ByteRange::sized(span_start, kSpanSize), false};
  return {Spot::kLive, ByteRange::sized(metadata.data().begin + start * kSpanSize, found.length * kSpanSize),
          found.is_guarded};
}

}  // namespace nv::heap
