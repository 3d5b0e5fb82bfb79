#include "store/log/change.h"

#include <cstring>

#include "arch/pages.h"
#include "store/checksum.h"

namespace nv::store {
namespace {

constexpr uint64_t kWholeLine = ~uint64_t{0};

size_t words_in(uint64_t byte_mask) {
  byte_mask |= byte_mask >> 4;
  byte_mask |= byte_mask >> 2;
  byte_mask |= byte_mask >> 1;
  return ((byte_mask & 0x0101010101010101) * 0x0101010101010101) >> 56;
}

bool well_formed_write(const Change& write) {
  const auto* input = reinterpret_cast<const uint64_t*>(&write + 1);
  const size_t available = (write.size - sizeof write) / sizeof *input;
  if (available >= kLinesPerPage * (1 + kWordsPerLine)) return true;
  size_t used = 0;
  for (uint64_t lines = write.lines; lines != 0; lines &= lines - 1) {
    if (used >= available) return false;
    used += 1 + words_in(input[used]);
  }
  return used <= available;
}

}  // namespace

void use_simd(os::Simd simd) { uses_wide_vectors = simd >= arch::kWideSimd; }

const Change& encode_write(std::byte* output, PageIndex index, const Page& page, uint64_t lines,
                           const ByteMasks& masks) {
  auto* change = reinterpret_cast<Change*>(output);
  auto* cursor = reinterpret_cast<uint64_t*>(change + 1);
  if (uses_wide_vectors) cursor = arch::wide::encode_lines(cursor, page, lines, masks);
  for_each_bit(uses_wide_vectors ? 0 : lines, [&](size_t line) {
    const uint64_t* words = &page[line * kWordsPerLine];
    *cursor++ = masks[line];
    if (words_in(masks[line]) == kWordsPerLine) {
      std::memcpy(cursor, words, kLineSize);
      cursor += kWordsPerLine;
    } else {
      for_each_word(masks[line], [&](size_t word, uint64_t) { *cursor++ = words[word]; });
    }
  });
  *change = {index, static_cast<uint16_t>(address_of(cursor) - address_of(change)), ChangeKind::kWrite,
             lines};
  return *change;
}

void apply_write(const Change& write, Page& page) {
  const auto* input = reinterpret_cast<const uint64_t*>(&write + 1);
  if (uses_wide_vectors) return arch::wide::apply_lines(input, write.lines, page);
  for_each_bit(write.lines, [&](size_t line) {
    uint64_t* words = &page[line * kWordsPerLine];
    const uint64_t byte_mask = *input++;
    if (byte_mask == kWholeLine) {
      std::memcpy(words, input, kLineSize);
      input += kWordsPerLine;
    } else {
      for_each_word(byte_mask,
                    [&](size_t word, uint64_t mask) { words[word] ^= (words[word] ^ *input++) & mask; });
    }
  });
}

void mark_written(const Change& write, ByteMasks& masks) {
  const auto* input = reinterpret_cast<const uint64_t*>(&write + 1);
  for_each_bit(write.lines, [&](size_t line) {
    masks[line] |= *input;
    input += 1 + words_in(*input);
  });
}

bool well_formed(std::span<const std::byte> changes) {
  while (!changes.empty()) {
    if (changes.size() < sizeof(Change)) return false;
    const auto& change = *reinterpret_cast<const Change*>(changes.data());
    if (change.size < sizeof change || change.size > changes.size() || change.size % sizeof(uint64_t) != 0 ||
        change.page >= kPageCount) {
      return false;
    }
    if (change.kind == ChangeKind::kDiscard) {
      if (change.lines > kPageCount - change.page || (change.page | change.lines) % kDiscardPages != 0)
        return false;
    } else if (change.kind != ChangeKind::kWrite || !well_formed_write(change)) {
      return false;
    }
    changes = changes.subspan(change.size);
  }
  return true;
}

}  // namespace nv::store
