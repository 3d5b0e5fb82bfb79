// What this CPU and kernel let a program use.
#pragma once

#include <cstdint>
#include <string_view>

namespace nv::os {

enum class Simd : uint8_t { kSse2, kAvx2, kAvx512 };

Simd widest_simd();
std::string_view name_of(Simd simd);

// Whether xsave may be used. Without it, fxsave saves all the state there is.
bool has_xsave();
bool has_protection_keys();

inline uint64_t cycles() { return __builtin_ia32_rdtsc(); }
// The rate of that counter. The first call takes 200 microseconds to measure it.
double cycles_per_nanosecond();
// Keeps the CPU busy, as a slow memory would.
void spin_for(uint64_t nanoseconds);

// Otherwise the program could spill what the runtime has left in them.
void clear_vector_registers();

}  // namespace nv::os
