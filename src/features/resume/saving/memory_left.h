// How much more memory the job could take.
#pragma once

#include <cstddef>

namespace nv::resume {

// The least that the machine, or any control group above the job, has left. Cached files count as left.
size_t memory_left();

}  // namespace nv::resume
