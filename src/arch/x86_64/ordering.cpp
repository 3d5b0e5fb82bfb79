#include "arch/ordering.h"

namespace nv::arch {

void finish_earlier_instructions() { asm volatile("lfence" : : : "memory"); }

}  // namespace nv::arch
