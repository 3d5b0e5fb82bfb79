// Ordering what the language's memory model does not cover.
#pragma once

namespace nv::arch {

// No later load is begun before the earlier instructions are done, a reading of the clock included.
void finish_earlier_instructions();

}  // namespace nv::arch
