// Recognising how a system-call site can be patched.
#pragma once

#include <cstring>

#include "arch/gate.h"

namespace nv::arch {

inline int32_t immediate_at(const uint8_t* bytes) {
  int32_t value = 0;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

struct SiteShape {
  Form form;
  int32_t operand;
  size_t size_after;  // Of what the patch covers, beyond the syscall instruction.
};

// `site` points at a syscall instruction that has just been run for call `number`.
SiteShape recognise_site(const uint8_t* site, long number);

}  // namespace nv::arch
