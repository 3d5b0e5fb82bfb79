// The CPU's vector instructions, and its counter of cycles.
#pragma once

#include "arch/cpu.h"

namespace nv::os {

using arch::clear_vector_registers;
using arch::cycles;
using arch::has_protection_keys;
using arch::name_of;
using arch::Simd;
using arch::widest_simd;

// The rate of cycles(). The first call takes 200 microseconds to measure it.
double cycles_per_nanosecond();
// Keeps the CPU busy, as a slow memory would.
void spin_for(uint64_t nanoseconds);

}  // namespace nv::os
