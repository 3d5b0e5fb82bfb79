// The io_urings that the program has set up before the runtime wakes.
#pragma once

#include "process/threads.h"

namespace nv::process {

// Those of the process's threads that are not the kernel's workers for a ring.
size_t count_own_threads();

// Call it whenever memory has moved: at waking, and when a layer above has taken its heap over. The pages
// that a ring has pinned are no longer the program's, so its buffers are registered again.
void adopt_earlier_rings();

// From now on the kernel may use any of the program's memory at any time, through that thread's process.
void open_memory_to_rings(ThreadIndex submitter);

}  // namespace nv::process
