// Most comparisons find nothing, so each kernel first tests several lines at once.
#include "arch/pages.h"

#include <immintrin.h>

namespace nv::arch {
namespace {

constexpr size_t kLinesPerPage = std::tuple_size_v<ByteMasks>;

[[gnu::target("avx512f,avx512bw")]] uint64_t diff_avx512(const Page& page, const Page& twin,
                                                         ByteMasks& masks) {
  constexpr size_t kGroup = 8;
  constexpr int kOrOfXor = 0xf6;
  const auto* ours = reinterpret_cast<const __m512i*>(&page);
  const auto* theirs = reinterpret_cast<const __m512i*>(&twin);
  uint64_t lines = 0;
  for (size_t first = 0; first < kLinesPerPage; first += kGroup) {
    __m512i any = _mm512_setzero_si512();
#pragma GCC unroll 8
    for (size_t i = 0; i < kGroup; ++i)
      any = _mm512_ternarylogic_epi64(any, ours[first + i], theirs[first + i], kOrOfXor);
    if (_mm512_test_epi64_mask(any, any) == 0) continue;
    for (size_t line = first; line < first + kGroup; ++line) {
      masks[line] = _mm512_cmpneq_epi8_mask(ours[line], theirs[line]);
      lines |= static_cast<uint64_t>(masks[line] != 0) << line;
    }
  }
  return lines;
}

[[gnu::target("avx2")]] uint64_t diff_avx2(const Page& page, const Page& twin, ByteMasks& masks) {
  constexpr size_t kGroup = 4;
  const auto* ours = reinterpret_cast<const __m256i*>(&page);
  const auto* theirs = reinterpret_cast<const __m256i*>(&twin);
  uint64_t lines = 0;
  for (size_t first = 0; first < kLinesPerPage; first += kGroup) {
    __m256i any = _mm256_setzero_si256();
#pragma GCC unroll 8
    for (size_t i = 0; i < 2 * kGroup; ++i) any |= ours[2 * first + i] ^ theirs[2 * first + i];
    if (_mm256_testz_si256(any, any) != 0) continue;
    for (size_t line = first; line < first + kGroup; ++line) {
      const uint32_t low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(ours[2 * line], theirs[2 * line]));
      const uint32_t high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(ours[2 * line + 1], theirs[2 * line + 1]));
      masks[line] = ~(uint64_t{high} << 32 | low);
      lines |= static_cast<uint64_t>(masks[line] != 0) << line;
    }
  }
  return lines;
}

uint64_t diff_sse2(const Page& page, const Page& twin, ByteMasks& masks) {
  constexpr size_t kGroup = 4;
  const auto* ours = reinterpret_cast<const __m128i*>(&page);
  const auto* theirs = reinterpret_cast<const __m128i*>(&twin);
  uint64_t lines = 0;
  for (size_t first = 0; first < kLinesPerPage; first += kGroup) {
    __m128i any = _mm_setzero_si128();
#pragma GCC unroll 16
    for (size_t i = 0; i < 4 * kGroup; ++i) any |= ours[4 * first + i] ^ theirs[4 * first + i];
    if (_mm_movemask_epi8(_mm_cmpeq_epi8(any, _mm_setzero_si128())) == 0xffff) continue;
    for (size_t line = first; line < first + kGroup; ++line) {
      uint64_t equal = 0;
      for (size_t part = 0; part < 4; ++part) {
        const uint64_t bits =
            _mm_movemask_epi8(_mm_cmpeq_epi8(ours[4 * line + part], theirs[4 * line + part]));
        equal |= bits << (16 * part);
      }
      masks[line] = ~equal;
      lines |= static_cast<uint64_t>(masks[line] != 0) << line;
    }
  }
  return lines;
}

}  // namespace

bool is_zero(const void* memory, size_t size) {
  const auto* words = static_cast<const __m128i*>(memory);
  for (const __m128i* end = words + size / sizeof *words; words != end; words += 4) {
    const __m128i any = (_mm_loadu_si128(words) | _mm_loadu_si128(words + 1)) |
                        (_mm_loadu_si128(words + 2) | _mm_loadu_si128(words + 3));
    if (_mm_movemask_epi8(_mm_cmpeq_epi8(any, _mm_setzero_si128())) != 0xffff) return false;
  }
  return true;
}

Differ differ_for(Simd simd) {
  switch (simd) {
    case Simd::kAvx512: return diff_avx512;
    case Simd::kAvx2: return diff_avx2;
    case Simd::kSse2: break;
  }
  return diff_sse2;
}

}  // namespace nv::arch
