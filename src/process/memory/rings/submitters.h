// The threads in whose address spaces the kernel carries out io_uring requests, even while they sleep.
//
// A request may use a buffer that another thread has mapped since. Telling a sleeper takes a signal, and on
// some kernels a few of those in a row cancel a request that waits for a kernel thread. So they are told only
// when they may need it.
#pragma once

#include "process/threads.h"

namespace nv::process {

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
