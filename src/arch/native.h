// The arch layer: all assembly, register frames and instruction bytes. It includes no other layer.
//
// The headers in this folder are its interface. A folder beneath implements them for one architecture:
//   definitions.h  the constants, types and inline functions, which this header selects
//   *.cpp          cpu.h, ordering.h and pages.h, for the library and the command
//   library/       registers.h, gate.h, jumps.h and stores.h, for the library alone
#pragma once

#include <cstdint>

namespace nv {

using Address = std::uintptr_t;

template <class T>
[[gnu::always_inline]] inline Address address_of(T* pointer) {
  return reinterpret_cast<Address>(pointer);
}

}  // namespace nv

#if defined(__x86_64__)
#include "arch/x86_64/definitions.h"
#else
#error "src/arch has no folder for this architecture"
#endif
