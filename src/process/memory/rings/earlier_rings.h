// The io_urings that the program has set up before the runtime wakes.
#pragma once

#include <cstddef>

namespace nv::process {

// Those of the process's threads that are not the kernel's workers for a ring.
size_t count_own_threads();

// Call it whenever memory has moved: at waking, and when a layer above has taken its heap over. The pages
// that a ring has pinned are no longer the program's, so its buffers are registered again.
void adopt_earlier_rings();

}  // namespace nv::process
