#include "features/resume/image/machine.h"

#include <cpuid.h>

// The header is written for C.
#define _Bool bool  // NOLINT(bugprone-reserved-identifier)
#include <sys/platform/x86.h>

namespace nv::resume {
namespace {

struct Feature {
  unsigned index;
  const char* name;
};

// Those that give a program instructions.
#define NV_FEATURE(name) \
  Feature { x86_cpu_##name, #name }
constexpr Feature kFeatures[] = {NV_FEATURE(SSE3),
                                 NV_FEATURE(SSSE3),
                                 NV_FEATURE(SSE4_1),
                                 NV_FEATURE(SSE4_2),
                                 NV_FEATURE(SSE4A),
                                 NV_FEATURE(POPCNT),
                                 NV_FEATURE(PCLMULQDQ),
                                 NV_FEATURE(AES),
                                 NV_FEATURE(CMPXCHG16B),
                                 NV_FEATURE(MOVBE),
                                 NV_FEATURE(XSAVE),
                                 NV_FEATURE(XSAVEC),
                                 NV_FEATURE(AVX),
                                 NV_FEATURE(F16C),
                                 NV_FEATURE(FMA),
                                 NV_FEATURE(FMA4),
                                 NV_FEATURE(XOP),
                                 NV_FEATURE(RDRAND),
                                 NV_FEATURE(RDSEED),
                                 NV_FEATURE(RDTSCP),
                                 NV_FEATURE(RDPID),
                                 NV_FEATURE(BMI1),
                                 NV_FEATURE(BMI2),
                                 NV_FEATURE(LZCNT),
                                 NV_FEATURE(ADX),
                                 NV_FEATURE(AVX2),
                                 NV_FEATURE(AVX_VNNI),
                                 NV_FEATURE(SHA),
                                 NV_FEATURE(GFNI),
                                 NV_FEATURE(VAES),
                                 NV_FEATURE(VPCLMULQDQ),
                                 NV_FEATURE(CLFLUSHOPT),
                                 NV_FEATURE(CLWB),
                                 NV_FEATURE(RTM),
                                 NV_FEATURE(AVX512F),
                                 NV_FEATURE(AVX512CD),
                                 NV_FEATURE(AVX512DQ),
                                 NV_FEATURE(AVX512BW),
                                 NV_FEATURE(AVX512VL),
                                 NV_FEATURE(AVX512ER),
                                 NV_FEATURE(AVX512PF),
                                 NV_FEATURE(AVX512_IFMA),
                                 NV_FEATURE(AVX512_VBMI),
                                 NV_FEATURE(AVX512_VBMI2),
                                 NV_FEATURE(AVX512_VNNI),
                                 NV_FEATURE(AVX512_BITALG),
                                 NV_FEATURE(AVX512_VPOPCNTDQ),
                                 NV_FEATURE(AVX512_BF16),
                                 NV_FEATURE(AVX512_FP16)};
#undef NV_FEATURE
static_assert(std::size(kFeatures) <= 64);

}  // namespace

Machine Machine::current() {
  Machine machine{};
  for (size_t i = 0; i < std::size(kFeatures); ++i) {
    if (x86_cpu_present(kFeatures[i].index)) machine.present |= uint64_t{1} << i;
    if (x86_cpu_active(kFeatures[i].index)) machine.active |= uint64_t{1} << i;
  }
  constexpr unsigned kSavedStateLeaf = 0xd;
  constexpr unsigned kComponents[] = {2, 5, 6, 7};
  for (size_t i = 0; i < std::size(kComponents); ++i) {
    unsigned unused = 0;
    __get_cpuid_count(kSavedStateLeaf, kComponents[i], &unused, &machine.vector_offsets[i], &unused, &unused);
  }
  return machine;
}

os::Text Machine::lacking_in(const Machine& other) const {
  os::Text lacking;
  const uint64_t missing = (present & ~other.present) | (active & ~other.active);
  for (size_t i = 0; i < std::size(kFeatures); ++i) {
    if ((missing >> i & 1) != 0) lacking.add(lacking.empty() ? "" : ", ", kFeatures[i].name);
  }
  const auto fits = [](uint32_t own, uint32_t theirs) { return own == 0 || own == theirs; };
  if (lacking.empty() &&
      !std::equal(vector_offsets.begin(), vector_offsets.end(), other.vector_offsets.begin(), fits))
    lacking.add("the same layout of saved vector registers");
  return lacking;
}

}  // namespace nv::resume
