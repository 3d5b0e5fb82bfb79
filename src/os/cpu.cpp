#include "os/cpu.h"

// The C library has already asked. Asking again with cpuid costs tens of microseconds in a virtual machine.
#define _Bool bool  // NOLINT: the header is written for C, and Clang's C++ lacks the keyword
#include <sys/platform/x86.h>
#undef _Bool

#include <atomic>
#include <utility>

#include "os/clock.h"

namespace nv::os {

Simd widest_simd() {
  if (CPU_FEATURE_ACTIVE(AVX512F) && CPU_FEATURE_ACTIVE(AVX512BW)) return Simd::kAvx512;
  return CPU_FEATURE_ACTIVE(AVX2) ? Simd::kAvx2 : Simd::kSse2;
}

std::string_view name_of(Simd simd) {
  constexpr std::string_view kNames[] = {"sse2", "avx2", "avx512"};
  return kNames[static_cast<size_t>(simd)];
}

bool has_xsave() { return CPU_FEATURE_PRESENT(OSXSAVE); }

bool has_protection_keys() { return CPU_FEATURE_PRESENT(OSPKE); }

double cycles_per_nanosecond() {
  static constinit std::atomic<double> rate{0};
  // Reading the clock between two readings of the counter shows when the thread was preempted.
  const auto read_both = [] {
    std::pair<Duration, uint64_t> best{};
    for (uint64_t attempt = 0, narrowest = UINT64_MAX; attempt < 5; ++attempt) {
      const uint64_t before = cycles();
      const Duration time = now();
      const uint64_t width = cycles() - before;
      if (width < narrowest) best = {time, before + (narrowest = width) / 2};
    }
    return best;
  };
  if (rate == 0) {
    const auto [start, first] = read_both();
    while (now() - start < 200us) __builtin_ia32_pause();
    const auto [end, last] = read_both();
    rate = static_cast<double>(last - first) / static_cast<double>((end - start).count());
  }
  return rate;
}

void spin_for(uint64_t nanoseconds) {
  const auto length = static_cast<uint64_t>(static_cast<double>(nanoseconds) * cycles_per_nanosecond());
  for (const uint64_t start = cycles(); cycles() - start < length;) {
  }
}

// They are all caller-saved.
void clear_vector_registers() {
  const Simd widest = widest_simd();
  if (widest == Simd::kSse2) {
    asm volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n pxor %xmm\\n,%xmm\\n\n .endr");
  } else {
    asm volatile("vzeroall");
  }
  if (widest == Simd::kAvx512)
    asm volatile(
        ".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n vpxord %zmm\\n,%zmm\\n,%zmm\\n\n .endr");
}

}  // namespace nv::os
