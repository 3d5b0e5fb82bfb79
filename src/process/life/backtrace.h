// Printing a thread's call stack.
#pragma once

#include <ucontext.h>

namespace nv::process {

// Loads libunwind, privately, so that it displaces none of libgcc's functions. Prints nothing if it is
// missing.
void print_backtrace(const ucontext_t& context);

}  // namespace nv::process
