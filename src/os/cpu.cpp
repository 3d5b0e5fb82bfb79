#include "os/cpu.h"

// The C library has already asked. Asking again with cpuid costs tens of microseconds in a virtual machine.
#define _Bool bool  // NOLINT: the header is written for C, and Clang's C++ lacks the keyword
#include <sys/platform/x86.h>
#undef _Bool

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

}  // namespace nv::os
