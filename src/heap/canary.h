// The stored form of a guarded block's end: canary bytes right after the object, and a last word from which
// the object's size follows. The command reads stores with this header too.
#pragma once

#include <cstring>
#include <optional>

#include "os/range.h"

namespace nv::heap {

constexpr size_t kTrailerSize = 8;
constexpr size_t kCanarySize = 16;
constexpr int kSlackShift = 24;

// It differs from place to place, so that copying one object over the end of another does not mend it.
// Segments move by multiples of 2 MiB. No byte is ASCII, or 0xff.
constexpr uint64_t canary_word(Address word) {
  const uint64_t mixed = (word % (2 * kMiB) / 8 + 1) * 0x9e3779b97f4a7c15;
  return ((mixed ^ mixed >> 32) & 0x3f3f3f3f3f3f3f3f) | 0x8080808080808080;
}

// Calls visit(address of a word, mask of its bytes) for the canary, which stops short of the last word.
template <class Visit>
[[gnu::always_inline]] inline void for_each_canary_word(ByteRange block, size_t size, Visit visit) {
  const Address begin = block.begin + size;
  const Address end = std::min(align_up(begin + kCanarySize, 8), block.end - kTrailerSize);
  uint64_t mask = ~uint64_t{0} << begin % 8 * 8;
  for (Address word = align_down(begin, 8); word < end; word += 8)
    visit(word, std::exchange(mask, ~uint64_t{0}));
}

// The block must have room for the trailer.
inline void write_canary(ByteRange block, size_t size) {
  for_each_canary_word(block, size, [](Address word, uint64_t mask) {
    *at<uint64_t>(word) =
        (mask == ~uint64_t{0} ? 0 : *at<uint64_t>(word) & ~mask) | (canary_word(word) & mask);
  });
  const Address last = block.end - kTrailerSize;
  *at<uint64_t>(last) = canary_word(last) ^ (last - block.begin - size) << kSlackShift;
}

// The functions below take something that reads the word at an address. This one reads the calling thread's
// view.
struct ReadInPlace {
  uint64_t operator()(Address word) const { return *at<uint64_t>(word); }
};

// Nothing if the last word is broken.
template <class ReadWord>
[[gnu::always_inline]] inline std::optional<size_t> read_size(ByteRange block, ReadWord read) {
  const Address last = block.end - kTrailerSize;
  const uint64_t code = read(last) ^ canary_word(last);
  if (code << (64 - kSlackShift) != 0 || code >> kSlackShift > last - block.begin) return std::nullopt;
  return last - block.begin - (code >> kSlackShift);
}

// A byte of a broken last word that is certainly wrong.
template <class ReadWord>
Address find_broken_trailer(ByteRange block, ReadWord read) {
  const Address last = block.end - kTrailerSize;
  const uint64_t code = read(last) ^ canary_word(last);
  return last + (code << (64 - kSlackShift) != 0 ? __builtin_ctzll(code) : 63 - __builtin_clzll(code)) / 8;
}

// The first byte of the canary, from `from` on, that is not what it should be; or 0.
template <class ReadWord>
[[gnu::always_inline]] inline Address find_broken_canary(ByteRange block, size_t size, ReadWord read,
                                                         Address from = 0) {
  Address broken = 0;
  for_each_canary_word(block, size, [&](Address word, uint64_t mask) {
    const uint64_t wrong = broken == 0 && word >= from ? (read(word) ^ canary_word(word)) & mask : 0;
    if (wrong != 0) broken = word + __builtin_ctzll(wrong) / 8;
  });
  return broken;
}

}  // namespace nv::heap
