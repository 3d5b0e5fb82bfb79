// Printing a thread's call stack.
#pragma once

#include <ucontext.h>

namespace nv::process {

// Loads libunwind, privately, so that it displaces none of libgcc's functions. Returns null if it is missing.
void* load_unwinder();
// Does that first, and prints nothing without it.
void print_backtrace(const ucontext_t& context, bool skips_runtime = false);

}  // namespace nv::process
