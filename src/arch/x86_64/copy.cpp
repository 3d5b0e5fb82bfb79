#include "arch/copy.h"

#include <emmintrin.h>

namespace nv::arch {

// The processor's own prefetching stops at the end of each page.
void stream_page(Page& to, const Page& from) {
  constexpr size_t kVectors = sizeof(Page) / sizeof(__m128i);
  constexpr size_t kVectorsInLine = 4;
  auto* target = reinterpret_cast<__m128i*>(&to);
  const auto* source = reinterpret_cast<const __m128i*>(&from);
  for (size_t line = 0; line < kVectors; line += kVectorsInLine) {
    __builtin_prefetch(source + line + kVectors / 2);
#pragma GCC unroll 4
    for (size_t i = line; i < line + kVectorsInLine; ++i) _mm_stream_si128(target + i, source[i]);
  }
}

}  // namespace nv::arch
