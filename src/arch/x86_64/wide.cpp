// A loop over a line's changed words mispredicts once for each line. These have no branch inside a line.
#include <immintrin.h>

#include <cstdlib>
#include <cstring>

#include "arch/pages.h"

// Only what follows may use AVX2. Inline functions from the headers above must not, since other files share
// them.
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,popcnt"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,popcnt")
#endif

#define XXH_INLINE_ALL
#define XXH_VECTOR 2  // XXH_AVX2
#include <xxhash.h>

namespace nv::arch::wide {
namespace {

constexpr size_t kLineSize = 64;
constexpr size_t kWordsPerLine = kLineSize / sizeof(uint64_t);

// For each set of the four words in half a line: where each 32-bit lane comes from, when those words are
// packed together and when they are spread out again; and which lanes the packed words fill.
struct Shuffle {
  alignas(32) uint32_t pack[8];
  alignas(32) uint32_t spread[8];
  alignas(32) int32_t filled[8];
};

constexpr std::array<Shuffle, 16> make_shuffles() {
  std::array<Shuffle, 16> shuffles{};
  for (uint32_t words = 0; words < shuffles.size(); ++words) {
    for (uint32_t lane = 0, packed = 0; lane < 8; ++lane) {
      if ((words >> lane / 2 & 1) == 0) continue;
      shuffles[words].pack[packed] = lane;
      shuffles[words].filled[packed] = -1;
      shuffles[words].spread[lane] = packed++;
    }
  }
  return shuffles;
}
constexpr std::array<Shuffle, 16> kShuffles = make_shuffles();

__m256i load(const void* memory) { return _mm256_loadu_si256(static_cast<const __m256i*>(memory)); }
void store(void* memory, __m256i value) { _mm256_storeu_si256(static_cast<__m256i*>(memory), value); }

// A bit for each word of the line that has a changed byte.
unsigned words_of(uint64_t byte_mask) {
  return ~_mm_movemask_epi8(
             _mm_cmpeq_epi8(_mm_cvtsi64_si128(static_cast<int64_t>(byte_mask)), _mm_setzero_si128())) &
         0xff;
}

__m256i bytes_of(uint32_t byte_mask) {
  const __m256i sources = _mm256_setr_epi64x(0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303);
  const __m256i bits = _mm256_set1_epi64x(static_cast<int64_t>(0x8040201008040201));
  return _mm256_cmpeq_epi8(
      _mm256_shuffle_epi8(_mm256_set1_epi32(static_cast<int>(byte_mask)), sources) & bits, bits);
}

}  // namespace

uint64_t* encode_lines(uint64_t* output, const Page& page, uint64_t lines, const ByteMasks& masks) {
  for (; lines != 0; lines &= lines - 1) {
    const size_t line = __builtin_ctzll(lines);
    const unsigned words = words_of(*output++ = masks[line]);
    for (size_t half = 0; half < 2; ++half) {
      const unsigned some = words >> 4 * half & 15;
      store(output, _mm256_permutevar8x32_epi32(load(&page[line * kWordsPerLine + 4 * half]),
                                                load(kShuffles[some].pack)));
      output += __builtin_popcount(some);
    }
  }
  return output;
}

void apply_lines(const uint64_t* input, uint64_t lines, Page& page) {
  for (; lines != 0; lines &= lines - 1) {
    uint64_t* target = &page[__builtin_ctzll(lines) * kWordsPerLine];
    const uint64_t byte_mask = *input++;
    if (byte_mask == ~uint64_t{0}) {
      std::memcpy(target, input, kLineSize);
      input += kWordsPerLine;
      continue;
    }
    const unsigned words = words_of(byte_mask);
    for (size_t half = 0; half < 2; ++half, target += 4) {
      const unsigned some = words >> 4 * half & 15;
      const __m256i packed =
          _mm256_maskload_epi32(reinterpret_cast<const int*>(input), load(kShuffles[some].filled));
      const __m256i values = _mm256_permutevar8x32_epi32(packed, load(kShuffles[some].spread));
      store(target, _mm256_blendv_epi8(load(target), values, bytes_of(byte_mask >> 32 * half)));
      input += __builtin_popcount(some);
    }
  }
}

uint64_t checksum(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace nv::arch::wide

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
