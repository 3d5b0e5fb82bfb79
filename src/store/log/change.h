// Encoding, walking and applying the changes in a record.
#pragma once

#include <bit>

#include "os/cpu.h"
#include "store/format.h"

namespace nv::store {

constexpr size_t kWordsPerLine = kLineSize / sizeof(uint64_t);

// For each line of a page, a bit for each byte.
using ByteMasks = std::array<uint64_t, kLinesPerPage>;

// Sets each byte that is not zero to 0xff.
constexpr uint64_t nonzero_bytes(uint64_t word) {
  constexpr uint64_t kLowBits = 0x7f7f7f7f7f7f7f7f;
  return (((((word & kLowBits) + kLowBits) | word) & ~kLowBits) >> 7) * 0xff;
}

// For each byte, its bits widened to bytes.
inline constexpr std::array<uint64_t, 256> kWidenedBits = [] {
  std::array<uint64_t, 256> table{};
  for (uint64_t bits = 0; bits < table.size(); ++bits) {
    table[bits] = nonzero_bytes((bits * 0x0101010101010101) & 0x8040201008040201);
  }
  return table;
}();

inline uint64_t widen_bits(uint64_t bits) { return kWidenedBits[bits & 0xff]; }

template <class Visit>
inline void for_each_bit(uint64_t bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(static_cast<size_t>(std::countr_zero(bits)));
}

// Calls visit(index of the word in its line, mask of its bytes) for each word that `byte_mask` touches.
template <class Visit>
inline void for_each_word(uint64_t byte_mask, Visit visit) {
  while (byte_mask != 0) {
    const int shift = std::countr_zero(byte_mask) & ~7;
    visit(static_cast<size_t>(shift / 8), widen_bits(byte_mask >> shift));
    byte_mask &= ~(uint64_t{0xff} << shift);
  }
}

// Calls visit(index of the word in the page, value, mask of its bytes) for each word of a write.
template <class Visit>
inline void for_each_word(const Change& write, Visit visit) {
  const auto* input = reinterpret_cast<const uint64_t*>(&write + 1);
  for_each_bit(write.lines, [&](size_t line) {
    const uint64_t byte_mask = *input++;
    for_each_word(byte_mask,
                  [&](size_t word, uint64_t mask) { visit(line * kWordsPerLine + word, *input++, mask); });
  });
}

template <class Visit>
inline void for_each_change(std::span<const std::byte> changes, Visit visit) {
  for (size_t offset = 0; offset < changes.size();) {
    const auto& change = *reinterpret_cast<const Change*>(&changes[offset]);
    offset += change.size;
    visit(change);
  }
}

// Lets coding and checksums use these instructions.
void use_simd(os::Simd simd);

// Writes the masked bytes of the given lines to `output`, which has room for kMaxChangeSize.
const Change& encode_write(std::byte* output, PageIndex index, const Page& page, uint64_t lines,
                           const ByteMasks& masks);

// The one routine that applies a write: to the working copy, to a twin, and to the image. Other bytes of a
// changed line are stored again with the value that they had, so writers must take turns.
void apply_write(const Change& write, Page& page);

// Adds the bytes of a write to `masks`.
void mark_written(const Change& write, ByteMasks& masks);

// Whether the functions above can walk these bytes without leaving them or the persistent range.
bool well_formed(std::span<const std::byte> changes);

}  // namespace nv::store
