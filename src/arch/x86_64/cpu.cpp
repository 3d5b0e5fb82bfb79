#include "arch/cpu.h"

#include <cpuid.h>

#include <algorithm>

#include "arch/x86_64/features.h"

namespace nv::arch {
namespace {

struct Feature {
  unsigned index;
  const char* name;
};

// Those that give a program instructions.
#define NV_FEATURE(name) \
  Feature { x86_cpu_##name, #name }
// clang-format off
constexpr Feature kFeatures[] = {
    NV_FEATURE(SSE3), NV_FEATURE(SSSE3), NV_FEATURE(SSE4_1), NV_FEATURE(SSE4_2),
    NV_FEATURE(SSE4A), NV_FEATURE(POPCNT), NV_FEATURE(PCLMULQDQ), NV_FEATURE(AES),
    NV_FEATURE(CMPXCHG16B), NV_FEATURE(MOVBE), NV_FEATURE(XSAVE), NV_FEATURE(XSAVEC),
    NV_FEATURE(AVX), NV_FEATURE(F16C), NV_FEATURE(FMA), NV_FEATURE(FMA4),
    NV_FEATURE(XOP), NV_FEATURE(RDRAND), NV_FEATURE(RDSEED), NV_FEATURE(RDTSCP),
    NV_FEATURE(RDPID), NV_FEATURE(BMI1), NV_FEATURE(BMI2), NV_FEATURE(LZCNT),
    NV_FEATURE(ADX), NV_FEATURE(AVX2), NV_FEATURE(AVX_VNNI), NV_FEATURE(SHA),
    NV_FEATURE(GFNI), NV_FEATURE(VAES), NV_FEATURE(VPCLMULQDQ), NV_FEATURE(CLFLUSHOPT),
    NV_FEATURE(CLWB), NV_FEATURE(RTM), NV_FEATURE(AVX512F), NV_FEATURE(AVX512CD),
    NV_FEATURE(AVX512DQ), NV_FEATURE(AVX512BW), NV_FEATURE(AVX512VL), NV_FEATURE(AVX512ER),
    NV_FEATURE(AVX512PF), NV_FEATURE(AVX512_IFMA), NV_FEATURE(AVX512_VBMI), NV_FEATURE(AVX512_VBMI2),
    NV_FEATURE(AVX512_VNNI), NV_FEATURE(AVX512_BITALG), NV_FEATURE(AVX512_VPOPCNTDQ), NV_FEATURE(AVX512_BF16),
    NV_FEATURE(AVX512_FP16),
};
// clang-format on
#undef NV_FEATURE
static_assert(std::size(kFeatures) <= kMostCpuFeatures);

constexpr unsigned kKeyRightsComponent = 9;

// Where XSAVE writes that part of the state, or 0.
uint32_t offset_of_component(unsigned component) {
  constexpr unsigned kSavedStateLeaf = 0xd;
  unsigned offset = 0;
  unsigned unused = 0;
  __get_cpuid_count(kSavedStateLeaf, component, &unused, &offset, &unused, &unused);
  return offset;
}

}  // namespace

Simd widest_simd() {
  if (CPU_FEATURE_ACTIVE(AVX512F) && CPU_FEATURE_ACTIVE(AVX512BW)) return Simd::kAvx512;
  return CPU_FEATURE_ACTIVE(AVX2) ? Simd::kAvx2 : Simd::kSse2;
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

bool has_protection_keys() { return CPU_FEATURE_PRESENT(OSPKE); }

uint32_t read_key_rights() {
  uint32_t rights = 0;
  asm volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
  return rights;
}

void write_key_rights(uint32_t rights) { asm volatile("wrpkru" : : "a"(rights), "c"(0), "d"(0) : "memory"); }

uint32_t locate_key_rights() { return offset_of_component(kKeyRightsComponent); }

uint32_t* saved_key_rights(ucontext_t& context, uint32_t location) {
  constexpr size_t kHeaderOffset = 512;
  const Address state = address_of(context.uc_mcontext.fpregs);
  if (state == 0) return nullptr;
  uint64_t& components = *reinterpret_cast<uint64_t*>(state + kHeaderOffset);
  auto* rights = reinterpret_cast<uint32_t*>(state + location);
  // XSAVE leaves out a component that is all zeros.
  if ((components >> kKeyRightsComponent & 1) == 0) *rights = 0;
  components |= 1 << kKeyRightsComponent;
  return rights;
}

CpuFeatures cpu_features() {
  CpuFeatures features{
      0, 0, {offset_of_component(2), offset_of_component(5), offset_of_component(6), offset_of_component(7)}};
  for (size_t i = 0; i < std::size(kFeatures); ++i) {
    if (x86_cpu_present(kFeatures[i].index)) features.present |= uint64_t{1} << i;
    if (x86_cpu_active(kFeatures[i].index)) features.active |= uint64_t{1} << i;
  }
  return features;
}

std::span<const char*> name_lacking(const CpuFeatures& wanted, const CpuFeatures& offered,
                                    std::span<const char*, kMostCpuFeatures> names) {
  size_t count = 0;
  const uint64_t missing = (wanted.present & ~offered.present) | (wanted.active & ~offered.active);
  for (size_t i = 0; i < std::size(kFeatures); ++i) {
    if ((missing >> i & 1) != 0) names[count++] = kFeatures[i].name;
  }
  const auto fits = [](uint32_t own, uint32_t theirs) { return own == 0 || own == theirs; };
  if (count == 0 && !std::ranges::equal(wanted.vector_offsets, offered.vector_offsets, fits))
    names[count++] = "the same layout of saved vector registers";
  return names.first(count);
}

}  // namespace nv::arch
