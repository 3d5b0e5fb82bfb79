// Recognising how a system-call site can be patched.
#pragma once

#include "process/gate/stub.h"

namespace nv::process {

// How far from the syscall instruction recognise_site() reads, each way.
constexpr size_t kSiteContext = 16;

struct SiteShape {
  Form form;
  int32_t operand;
  size_t size_after;  // Of what the patch covers, beyond the syscall instruction.
};

// `site` points at a syscall instruction that has just been run for call `number`.
SiteShape recognise_site(const uint8_t* site, long number);

}  // namespace nv::process
