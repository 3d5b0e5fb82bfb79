// How the heap keeps its metadata in persistent memory. This is part of the store's format.
//
// Every block has a byte or word of its own, which only the thread that allocates or frees it writes. So the
// metadata changes inside the region that does so, through the same diffs as the data, and regions never
// share a byte: a lost one leaks nothing and frees nothing. The command reads stores with this header alone.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include "store/format.h"

namespace nv::heap {

constexpr size_t kSpanSize = 64 * kKiB;
constexpr ByteRange kHeapRange = store::kAreas[store::kHeapArea].range;

constexpr size_t kClassCount = 36;
constexpr size_t kNoClass = kClassCount;

using SpanIndex = uint32_t;
constexpr Address address_of_span(SpanIndex span) { return kHeapRange.begin + span * kSpanSize; }
constexpr SpanIndex span_of(Address address) {
  return static_cast<SpanIndex>((address - kHeapRange.begin) / kSpanSize);
}
// At least one.
constexpr uint32_t spans_for(size_t size) { return size == 0 ? 1 : (size - 1) / kSpanSize + 1; }

enum class BlockState : uint8_t { kFree, kAnonymous, kNamed, kNameText };

// A block's byte in the metadata.
struct Mark {
  uint8_t bits;

  // A live block that is guarded ends as canary.h says. A free one holds zeros.
  static constexpr Mark of(BlockState state, bool is_guarded, store::Owner owner = store::kNoOwner) {
    return {static_cast<uint8_t>(static_cast<uint8_t>(state) | (is_guarded ? 4 : 0) | owner << 3)};
  }
  constexpr BlockState state() const { return static_cast<BlockState>(bits & 3); }
  constexpr bool is_free() const { return state() == BlockState::kFree; }
  constexpr bool is_guarded() const { return (bits & 4) != 0; }
  constexpr store::Owner owner() const { return bits >> 3; }
  // `last_owner` is that of the store's usage.
  constexpr bool is_valid(store::Owner last_owner) const {
    return owner() == store::kNoOwner ||
           (!is_free() && owner() >= store::first_owner_of(0) && owner() <= last_owner);
  }
};

enum class SpanKind : uint8_t { kFree, kSlab, kLarge };

// One for each span, in the `spans` area. Those of a large block's later spans are zero.
struct SpanRecord {
  SpanKind kind;
  uint8_t size_class;  // Of a slab.
  Mark mark;           // Of a large block.
  uint8_t unused;
  uint32_t length;  // Of a large block, in spans.

  // How many spans it stands for.
  constexpr uint32_t spans() const { return kind == SpanKind::kLarge ? length : 1; }
  constexpr bool is_plausible_at(SpanIndex span, store::Owner last_owner) const {
    if (kind != SpanKind::kLarge)
      return kind == SpanKind::kFree || (kind == SpanKind::kSlab && size_class < kClassCount);
    return !mark.is_free() && mark.is_valid(last_owner) && length != 0 &&
           size_t{span} + length <= kHeapRange.size() / kSpanSize;
  }
};
static_assert(sizeof(SpanRecord) == 8);

constexpr Address address_of_record(SpanIndex span) {
  return store::kAreas[store::kSpanArea].range.begin + span * sizeof(SpanRecord);
}

// A slab is one span. It starts with a Mark for each block, and ends with the blocks, so that each is
// aligned to the largest power of two that divides its size.
struct SizeClass {
  uint32_t size;
  uint32_t count;
  uint32_t first;       // The offset of block 0.
  uint32_t reciprocal;  // Of the size, in units of 2^-32, rounded up.

  constexpr uint32_t index_at(size_t offset) const { return ((offset - first) * reciprocal) >> 32; }
  constexpr bool starts_block(size_t offset) const {
    return offset >= first && block_in(0, index_at(offset)) == offset;
  }
  constexpr Address block_in(Address slab, size_t index) const { return slab + first + index * size; }
  constexpr Address mark_of(Address block) const {
    return align_down(block, kSpanSize) + index_at(block % kSpanSize);
  }
};

// Steps of 16 bytes up to 128, and then four to each doubling.
constexpr size_t kLargestSmall = 16 * kKiB;
constexpr size_t kMostBlocks = 4096;

constexpr size_t class_of(size_t size) {
  if (size <= 128) return size == 0 ? 0 : (size - 1) / 16;
  const size_t power = std::bit_width(size - 1) - 1;
  return 8 + 4 * (power - 7) + (((size - 1) >> (power - 2)) & 3);
}

constexpr std::array<SizeClass, kClassCount> kClasses = [] {
  std::array<SizeClass, kClassCount> classes{};
  for (uint32_t size = 16; size <= kLargestSmall; size += 16) {
    const uint32_t count = kSpanSize / (size + 1);
    classes[class_of(size)] = {size, count, static_cast<uint32_t>(kSpanSize - count * size),
                               UINT32_MAX / size + 1};
  }
  return classes;
}();

// kNoClass if the block must be a large one.
constexpr size_t class_for(size_t size, size_t alignment) {
  if (std::max(size, alignment) > kLargestSmall) return kNoClass;
  size_t size_class = class_of(size);
  while ((kClasses[size_class].size & (alignment - 1)) != 0) ++size_class;
  return size_class;
}

// A hidden name is the runtime's own: no program can ask for one.
constexpr bool is_hidden_name(std::string_view name) { return name.starts_with('\0'); }

// One for each name, in the `names` area.
struct NameRecord {
  static constexpr size_t kInline = 42;
  static constexpr size_t kLongest = 4095;

  Address object;  // 0 if the record is free.
  uint64_t size;
  uint32_t version;  // Of the object's layout, as its program numbers them.
  uint16_t length;
  // The name, or if that is longer, the address of a block that holds it. A hash of it may follow the
  // address, only so that the record changes whenever its name does.
  char text[kInline];

  // 0 if the name is inline.
  Address long_text() const {
    Address address = 0;
    if (length > kInline) std::memcpy(&address, text, sizeof address);
    return address;
  }
  bool is_plausible() const {
    return kHeapRange.contains(object) && size <= kHeapRange.end - object && length != 0 &&
           length <= kLongest &&
           (length <= kInline ||
            (kHeapRange.contains(long_text()) && length <= kHeapRange.end - long_text()));
  }
};
static_assert(sizeof(NameRecord) == 64);

constexpr ByteRange kNameRange = store::kAreas[store::kNameArea].range;

// Walks the first `size` bytes of the names through read(range, copy), which may fail. Calls visit(record,
// the start of its name) until that returns true, and returns whether it did.
template <class Read, class Visit>
bool walk_names(size_t size, Read read, Visit visit) {
  NameRecord records[kPageSize / sizeof(NameRecord)];
  for (size_t offset = 0; offset < size; offset += sizeof records) {
    if (!read(ByteRange::sized(kNameRange.begin + offset, sizeof records), &records)) continue;
    for (const NameRecord& record : records) {
      if (!record.is_plausible()) continue;
      char copy[256];
      const size_t length = std::min<size_t>(record.length, sizeof copy);
      std::string_view name(record.long_text() != 0 ? &copy[0] : &record.text[0], length);
      if (record.long_text() != 0 && !read(ByteRange::sized(record.long_text(), length), &copy)) name = "?";
      if (visit(record, name)) return true;
    }
  }
  return false;
}

}  // namespace nv::heap
