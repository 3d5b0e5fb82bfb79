// What it takes to work with debugging tools.
#pragma once

#include "arch/native.h"

namespace nv::arch {

// One of valgrind's client requests. Without valgrind it does nothing, and returns 0.
uint64_t ask_valgrind(uint64_t request, uint64_t a = 0, uint64_t b = 0, uint64_t c = 0, uint64_t d = 0);

// Makes the function that starts there jump to another, however far. Its code must be writable.
void divert_function(Address function, Address to);

}  // namespace nv::arch
