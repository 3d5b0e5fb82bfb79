// What this CPU and kernel let a program use.
#pragma once

#include <span>
#include <string_view>

#include "arch/native.h"

namespace nv::arch {

Simd widest_simd();
inline std::string_view name_of(Simd simd) { return kSimdNames[static_cast<size_t>(simd)]; }
// Otherwise the program could spill what the runtime has left in them.
void clear_vector_registers();

// The rights to protection keys are two bits for each key, which deny access and writing.
bool has_protection_keys();
uint32_t read_key_rights();
void write_key_rights(uint32_t rights);
// Where a signal's context has them, for saved_key_rights(). This takes tens of microseconds.
uint32_t locate_key_rights();
// The rights that the interrupted code gets back, which may be changed. Null if the context has none.
uint32_t* saved_key_rights(ucontext_t& context, uint32_t location);

// Those that give a program instructions, or shape its signal frames. Not for the gate or a signal handler.
CpuFeatures cpu_features();
// Names what `wanted` has and `offered` lacks. Returns the part of `names` that it has filled.
constexpr size_t kMostCpuFeatures = 64;
std::span<const char*> name_lacking(const CpuFeatures& wanted, const CpuFeatures& offered,
                                    std::span<const char*, kMostCpuFeatures> names);

}  // namespace nv::arch
