// What must be done before any constructor. Only relocation is earlier, so it is done in the resolver of an
// indirect function, where nothing but raw system calls is safe.
#include "runtime/real_functions.h"

extern "C" {
using Procedure = void (*)();

Procedure nv_relocating() {
  nv::runtime::resolve_real_functions();
  return [] {};
}

[[gnu::ifunc("nv_relocating"), gnu::visibility("hidden")]] void nv_never_called();
[[gnu::used]] const Procedure nv_relocated = nv_never_called;
}
