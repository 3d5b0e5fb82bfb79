// With private pages the diff says which bytes the thread has written. With shared pages only the pages are
// known, so all that lies in them must look as the allocator left it.
#include "heap/validator.h"

#include "heap/free_lists.h"
#include "heap/guards.h"
#include "heap/heap.h"
#include "heap/observers.h"

namespace nv::heap {
namespace {

using commit::Placement;
using store::Page;

struct MetadataChange {
  Address word;
  uint64_t weight;
  uint64_t difference;
};

struct OwnRound {
  // The latest changes to the heap's metadata, to find the one that the account lacks.
  std::array<MetadataChange, 32> changes;
  size_t change_count;
};
NV_THREAD_STATE(OwnRound, own_round, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_SHARED_STATE(Hints, flushers_hints, /*fork=*/os::kKept, /*resume=*/os::kKept);

void show_change(const ChangedPart& change) {
  if (!change.part.empty()) observers.of_changes.notify(&ChangeObserver::changed, change);
}

template <class Memory, class Work>
[[gnu::always_inline]] inline void with_metadata_of(const Placement& placement, const Memory& memory,
                                                    Work work) {
  placement.segment == 0 ? work(HeapMetadata(memory)) : work(ArenaMetadata(memory, arena_of(placement)));
}

bool is_among_data(const Placement& placement, Address address) {
  return address >= (placement.segment == 0 ? kHeapRange.begin : arena_of(placement).data().begin);
}

// Only in a slab is it known where a free block lies.
Violation outside_blocks(Violation::Kind kind, Address address, const Spot& spot) {
  return {kind, address, spot.kind == Spot::kFree && !spot.is_large() ? spot.range : ByteRange{}};
}

// Finds the object in a live block, and looks at what guards it from the address `from` on.
template <class Memory>
[[gnu::always_inline]] inline std::optional<Violation> examine(const Placement& placement,
                                                               const Memory& memory, const Spot& spot,
                                                               Address from, ByteRange& object) {
  object = spot.range;
  if (!spot.is_guarded) return std::nullopt;
  const auto read = [&](Address word) { return memory.template read<uint64_t>(word); };
  const std::optional<size_t> size = read_size(spot.range, read);
  if (!size) return Violation{Violation::kOverrun, find_broken_trailer(spot.range, read), spot.range, size};
  object.end = object.begin + *size;
  if (const Address broken = find_broken_canary(spot.range, *size, read, from))
    return Violation{Violation::kOverrun, broken, spot.range, size};
  const size_t header = header_size_in(placement.segment);
  if (header != 0 && object.begin >= from &&
      !rules_of(placement.segment)
           .is_sound(placement.segment, object.begin - placement.range.begin, *size,
                     {read(object.begin), read(object.begin + 8)}))
    return Violation{Violation::kUnderrun, object.begin, spot.range, size};
  object.begin += header;
  return std::nullopt;
}

// A linear overrun has broken the last word too, but the twin may still know the size.
Violation pinpoint(Violation violation, const Page& page, const Page& twin) {
  const ByteRange known = ByteRange::sized(address_of(&page), kPageSize);
  const ByteRange block = violation.block;
  if (violation.kind != Violation::kOverrun || violation.size || !known.contains(block.end - 1))
    return violation;
  violation.size = read_size(block, [&](Address word) { return twin[(word - known.begin) / 8]; });
  if (const Address broken = violation.size ? find_broken_canary(block, *violation.size, ReadInPlace()) : 0)
    violation.address = broken;
  return violation;
}

// The first byte from `from` on that has changed, or the page's end.
[[gnu::always_inline]] inline size_t next_change(uint64_t lines, const store::ByteMasks& masks, size_t from) {
  size_t line = from / store::kLineSize;
  if (line >= store::kLinesPerPage) return kPageSize;
  if (const uint64_t rest = (lines >> line & 1) != 0 ? masks[line] >> from % store::kLineSize : 0)
    return from + std::countr_zero(rest);
  lines &= ~uint64_t{1} << line;
  line = std::countr_zero(lines);
  return lines != 0 ? line * store::kLineSize + std::countr_zero(masks[line]) : kPageSize;
}

// Returns the end of the word.
size_t count_metadata_change(const Page& page, const Page& twin, size_t offset) {
  const size_t index = offset / 8;
  const MetadataChange change{address_of(&page[index]),
                              weigh(address_of(&page[index]), twin[index], page[index]),
                              page[index] ^ twin[index]};
  accounts.balance -= change.weight;
  own_round.changes[own_round.change_count++ % own_round.changes.size()] = change;
  return 8 * (index + 1);
}

// The end of the words from `offset` on, within the spot, that are zero or have not changed.
size_t skip_zeroed(const Spot& spot, const Page& page, const Page& twin, size_t offset) {
  const size_t end = std::min(spot.range.end - address_of(&page), kPageSize);
  size_t word = offset / 8;
  while (8 * word < end && (page[word] == 0 || page[word] == twin[word])) ++word;
  return 8 * word;
}

// The span may have been put to another use since the object was freed. The word lies in the view.
bool is_mark_of_freeing(const Placement& placement, const uint64_t& word) {
  return placement.segment != 0 &&
         rules_of(placement.segment)
             .marks_freed(placement.segment, address_of(&word) - placement.range.begin, word);
}

class FrozenView {
 public:
  explicit FrozenView(commit::Frozen& frozen) : frozen_(frozen) {}

  template <class T>
  T read(Address address) const {
    T value{};
    is_incomplete |= !frozen_.read(address, &value, sizeof value);
    return value;
  }

  mutable bool is_incomplete = false;

 private:
  commit::Frozen& frozen_;
};

// A byte of the records or marks in the range that the allocator cannot have written, or 0.
Address find_invalid_metadata(ByteRange range, const std::byte* bytes) {
  const size_t area = store::area_of(range.begin);
  for (size_t offset = 0, size = 1; offset < range.size(); offset += size) {
    bool is_valid = Mark{static_cast<uint8_t>(bytes[offset])}.is_valid(owners.last);
    if (area == store::kSpanArea) {
      const auto& record = *reinterpret_cast<const SpanRecord*>(bytes + offset);
      is_valid = record.is_plausible_at(
          (range.begin + offset - address_of_record(0)) / (size = sizeof record), owners.last);
    } else if (area == store::kNameArea) {
      const auto& record = *reinterpret_cast<const NameRecord*>(bytes + offset);
      is_valid = record.object == 0 || record.is_plausible();
      size = sizeof record;
    }
    if (!is_valid) return range.begin + offset;
  }
  return 0;
}

class Validator final : public commit::Validator {
  void inspect(const Placement& placement, const Page& page, const Page& twin, uint64_t lines,
               const store::ByteMasks& masks) override {
    if (!has_allocator(placement)) return;
    const Address start = address_of(&page);
    size_t offset = next_change(lines, masks, 0);
    if (!is_among_data(placement, start)) {
      if (placement.segment != 0 &&
          (!accounts.has_used_arena || start >= arena_of(placement).used_metadata().end))
        report(placement, {Violation::kMetadata, start + offset});
      while (placement.segment == 0 && offset < kPageSize)
        offset = next_change(lines, masks, count_metadata_change(page, twin, offset));
      return;
    }
    if (placement.segment == 0 && span_of(start) >= span_count())
      report(placement, {Violation::kFreed, start + offset});
    with_metadata_of(placement, OwnView(), [&](const auto& metadata) {
      for (; offset < kPageSize; offset = next_change(lines, masks, offset))
        offset = inspect_change(placement, locate(metadata, start + offset, own_hints), page, twin, offset);
    });
  }

  // Returns the offset up to which all is well.
  [[gnu::always_inline]] static size_t inspect_change(const Placement& placement, const Spot& spot,
                                                      const Page& page, const Page& twin, size_t offset) {
    const Address start = address_of(&page);
    const Address address = start + offset;
    if (spot.kind == Spot::kMetadata && placement.segment == 0)
      return count_metadata_change(page, twin, offset);
    if (accounts.has_used_arena && is_mark_of_freeing(placement, page[offset / 8]))
      return align_down(offset, 8) + 8;
    if (spot.kind != Spot::kLive) {
      if ((accounts.zeroed_pages & bit_of_page(start)) != 0 && page[offset / 8] == 0)
        return skip_zeroed(spot, page, twin, offset);
      report(placement, outside_blocks(Violation::kFreed, address, spot));
    }
    if (const auto violation = inspect_live(placement, spot, address, page, twin))
      report(placement, pinpoint(*violation, page, twin));
    return spot.range.end - start;
  }

  [[gnu::always_inline]] static std::optional<Violation> inspect_live(const Placement& placement,
                                                                      const Spot& spot, Address address,
                                                                      const Page& page, const Page& twin) {
    const Address start = address_of(&page);
    // The end of a large block is far away, and is examined if it changes.
    const bool is_amid = spot.is_large() && address < spot.range.end - kSpanSize &&
                         (placement.segment == 0 || start != spot.range.begin);
    if (spot.range.begin == accounts.unfinished || (is_amid && observers.of_changes.empty()))
      return std::nullopt;
    ByteRange object;
    if (const auto violation = examine(placement, OwnView(), spot, 0, object)) return violation;
    const ByteRange part = object & ByteRange::sized(start, kPageSize);
    show_change(
        {placement.segment, object, part, at(part.begin), at(address_of(&twin) + part.begin - start), false});
    return std::nullopt;
  }

  void finish() override {
    accounts.has_used_arena = accounts.is_in_arena;
    accounts.zeroed_pages = 0;
    const size_t count = std::min(std::exchange(own_round.change_count, 0), own_round.changes.size());
    if (accounts.balance == 0) [[likely]] {
      return;
    }
    // Metadata may lie on pages that are never compared.
    if (commit::has_raw_ranges()) return forget();
    const std::span changes = std::span(own_round.changes).first(count);
    auto found = std::ranges::find(changes, 0 - accounts.balance, &MetadataChange::weight);
    if (found == changes.end())
      found = std::ranges::max_element(
          changes, {}, [](const MetadataChange& each) { return std::popcount(each.difference); });
    const Address address =
        found != changes.end() ? found->word + std::countr_zero(found->difference) / 8 : store::kBase;
    report({}, {Violation::kMetadata, address});
  }

  void forget() override { accounts.balance = own_round.change_count = 0; }

  void inspect_write(const Placement& placement, ByteRange range, const std::byte* bytes) override {
    if (has_allocator(placement))
      show_change({placement.segment, inspect_store(placement, range), range, bytes, nullptr, false});
  }

  ByteRange inspect_store(const Placement& placement, ByteRange range) override {
    if (!has_allocator(placement)) return placement.range;
    const Spot spot = spot_at(placement, range.begin);
    if (spot.kind != Spot::kLive)
      report(placement, outside_blocks(spot.kind == Spot::kFree ? Violation::kFreed : Violation::kMetadata,
                                       range.begin, spot));
    ByteRange object;
    if (const auto violation = examine(placement, OwnView(), spot, 0, object)) report(placement, *violation);
    if (range.begin < object.begin || range.end > object.end) {
      const bool is_before = range.begin < object.begin;
      report(placement, {is_before ? Violation::kUnderrun : Violation::kOverrun,
                         std::max(range.begin, object.end), spot.range, object.end - spot.range.begin});
    }
    return object;
  }

  void inspect_open(const Placement& placement, const Page& page, const Page& twin, uint64_t lines,
                    const store::ByteMasks& masks, bool (*is_own)()) override {
    const Address start = address_of(&page);
    if (!has_allocator(placement) || !is_among_data(placement, start)) return;
    with_metadata_of(placement, OwnView(), [&](const auto& metadata) {
      for (size_t offset = 0; (offset = next_change(lines, masks, offset)) < kPageSize;) {
        const Spot spot = locate(metadata, start + offset, own_hints);
        const std::optional<Violation> violation = inspect_open_spot(placement, spot, page, twin, offset);
        if (violation) return is_own() ? report(placement, *violation) : void();
      }
    });
  }

  // Moves the offset on as far as all is well. No account is kept of the allocator's own writes, since
  // another thread may have taken a block over by now.
  static std::optional<Violation> inspect_open_spot(const Placement& placement, const Spot& spot,
                                                    const Page& page, const Page& twin, size_t& offset) {
    const Address start = address_of(&page);
    const Address address = start + offset;
    const ByteRange part = spot.range & ByteRange::sized(start, kPageSize);
    if (spot.kind == Spot::kFree) {
      const uint64_t& word = page[offset / 8];
      offset = align_down(offset, 8) + 8;
      const bool is_freeing = word == 0 || is_mark_of_freeing(placement, word);
      return is_freeing ? std::nullopt : std::optional(outside_blocks(Violation::kFreed, address, spot));
    }
    offset = part.end - start;
    if (spot.kind == Spot::kMetadata) return inspect_marks(placement, spot, part, at(part.begin));
    const auto violation = inspect_live(placement, spot, address, page, twin);
    return violation ? std::optional(pinpoint(*violation, page, twin)) : std::nullopt;
  }

  static std::optional<Violation> inspect_marks(const Placement& placement, const Spot& spot, ByteRange part,
                                                const std::byte* bytes) {
    const Address invalid =
        placement.segment == 0 && spot.is_guarded ? find_invalid_metadata(part, bytes) : 0;
    return invalid != 0 ? std::optional(Violation{Violation::kMetadata, invalid}) : std::nullopt;
  }

  void inspect_frozen(const Placement& placement, Address start, const Page& page,
                      commit::Frozen& frozen) override {
    if (!has_allocator(placement)) return;
    const ByteRange whole = ByteRange::sized(start, kPageSize);
    const auto* bytes = reinterpret_cast<const std::byte*>(&page);
    if (!is_among_data(placement, start)) {
      if (const Address invalid = placement.segment == 0 ? find_invalid_metadata(whole, bytes) : 0)
        report(placement, {Violation::kMetadata, invalid}, true);
      return;
    }
    const FrozenView view(frozen);
    with_metadata_of(placement, view, [&](const auto& metadata) {
      for (Address address = start; address < whole.end;) {
        const Spot spot = locate(metadata, address, flushers_hints);
        const std::optional<Violation> violation =
            inspect_spot(placement, view, spot, spot.range & whole, bytes + (address - start));
        if (violation && !view.is_incomplete) report(placement, *violation, true);
        address = spot.range.end;
      }
    });
  }

  static std::optional<Violation> inspect_freed(const Placement& placement, const FrozenView& view,
                                                const Spot& spot, ByteRange part, const std::byte* bytes) {
    ByteRange zeros = spot.is_guarded || (spot.is_large() && guards.zeroes_freed) ? part : ByteRange{};
    if (const Address last = spot.range.end - kTrailerSize;
        placement.segment != 0 && !spot.is_large() && view.read<uint64_t>(last) == freed_word(spot.range))
      zeros = part & ByteRange{spot.range.begin + header_size_in(placement.segment), last};
    for (Address address = zeros.begin; address < zeros.end; ++address) {
      if (bytes[address - part.begin] != std::byte{0})
        return outside_blocks(Violation::kFreed, address, spot);
    }
    return std::nullopt;
  }

  static std::optional<Violation> inspect_spot(const Placement& placement, const FrozenView& view,
                                               const Spot& spot, ByteRange part, const std::byte* bytes) {
    if (spot.kind == Spot::kMetadata) return inspect_marks(placement, spot, part, bytes);
    if (spot.kind == Spot::kFree) return inspect_freed(placement, view, spot, part, bytes);
    // The snapshot is sure to have only this span of a large block.
    const Address span = align_down(part.begin, kSpanSize);
    ByteRange object = spot.range;
    const auto violation =
        spot.range.end - span <= kSpanSize ? examine(placement, view, spot, span, object) : std::nullopt;
    if (const ByteRange shown = part & object; !violation && !view.is_incomplete)
      show_change({placement.segment, object, shown, bytes + (shown.begin - part.begin), nullptr, true});
    return violation;
  }

  std::array<ByteRange, 2> metadata_on(const Placement& placement, Address chunk) override {
    if (!has_allocator(placement) || !is_among_data(placement, chunk)) return {};
    if (placement.segment == 0) return {store::kAreas[store::kSpanArea].range};
    // A large block may have started long before.
    const Arena arena = arena_of(placement);
    const Address record = arena.address_of_record(arena.span_at(chunk));
    const Address from = record - std::min(record - arena.metadata().begin, store::kExtentSize);
    return {ByteRange::sized(arena.metadata().begin, sizeof(Arena::Header)), {from, record + kPageSize + 1}};
  }
};
NV_SHARED_STATE(Validator, validator, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

Spot spot_at(const Placement& placement, Address address) {
  if (placement.segment != 0) {
    const Arena arena = arena_of(placement);
    if (address < arena.data().begin) return {Spot::kMetadata, arena.metadata(), false};
    return locate(ArenaMetadata(OwnView(), arena), address, own_hints);
  }
  if (address < kHeapRange.begin) return {Spot::kMetadata, {store::kBase, kHeapRange.begin}, false};
  if (span_of(address) >= span_count())
    return {Spot::kFree, ByteRange::sized(align_down(address, kSpanSize), kSpanSize), false};
  return locate(HeapMetadata(OwnView()), address, own_hints);
}

void start_validator() {
  commit::validator = &validator;
  commit::validator->find_object = find_sound_object;
}

}  // namespace nv::heap
