// The memory that io_urings use.
#pragma once

#include <cstddef>

#include "os/files/file.h"
#include "process/memory/mapping.h"
#include "process/threads.h"

namespace nv::process {

bool is_ring_descriptor(int descriptor);

// ring_placement.cpp: mapping a ring at a given address. Since Linux 6.4 the kernel takes no address for
// that, in mmap or in mremap, so every place that it would rather choose is filled for a moment.

// The rest of the calling process must be as the table says. Returns the address or an error.
long map_ring_in_place(const Mapping& mapping, const os::File& ring);

// earlier_rings.cpp: the io_urings that the program has set up before the runtime wakes.

// Those of the process's threads that are not the kernel's workers for a ring.
size_t count_own_threads();

// Call it whenever memory has moved: at waking, and when a layer above has taken its heap over. The pages
// that a ring has pinned are no longer the program's, so its buffers are registered again.
void adopt_earlier_rings();

// submitters.cpp: the threads in whose address spaces the kernel carries out io_uring requests, even while
// they sleep.
//
// A request may use a buffer that another thread has mapped since. Telling a sleeper takes a signal, and on
// some kernels a few of those in a row cancel a request that waits for a kernel thread. So they are told only
// when they may need it.

// From now on the kernel may use any of the program's memory at any time, through that thread's process.
void open_memory_to_rings(ThreadIndex submitter);
// Buffers can now reach the kernel without a system call, so the submitters must hear of each new mapping at
// once.
void expect_unseen_buffers();
// Before a call that may hand buffers to other threads' requests.
void update_submitters();

// For AddressSpaceChange, once it has let go of the table.
void note_addition(uint64_t stamp);
void forget_submitter(ThreadIndex index);

}  // namespace nv::process
