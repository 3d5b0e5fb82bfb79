// What the CPU says about a page fault, in the context of its signal.
#pragma once

#include <ucontext.h>

namespace nv::process {

inline bool is_write_fault(const greg_t* registers) { return (registers[REG_ERR] & 2) != 0; }
inline bool is_fetch_fault(const greg_t* registers) { return (registers[REG_ERR] & 16) != 0; }

}  // namespace nv::process
