// The CPU that a job began on. Its libraries chose their code for that one, and its signal frames have that
// one's layout. Nothing tells which instructions a job uses, so the next CPU must have them all.
#pragma once

#include <array>
#include <cstdint>

#include "os/text.h"

namespace nv::resume {

struct Machine {
  uint64_t present;                        // A bit for each feature, as CPUID has them.
  uint64_t active;                         // Those that the kernel and GLIBC_TUNABLES allow.
  std::array<uint32_t, 4> vector_offsets;  // Of the AVX and AVX-512 registers, in what XSAVE writes.

  // On the program's side of the gate.
  static Machine current();
  // What this one has and the other lacks. Empty if nothing.
  os::Text lacking_in(const Machine& other) const;
};

}  // namespace nv::resume
