// Turning one process's private memory into the threads' shared memory.
#pragma once

#include "os/range.h"

namespace nv::process {

// Moves all private writable memory into the memfd, the stack included, so it must run on another stack.
void share_memory();

// Keeps a core dump from reading, and so allocating, the memfd's holes.
void exclude_holes_from_core();

// main_stack.cpp: the main thread's stack, which the kernel no longer grows once it lies in the memfd.

// When the runtime wakes. Returns the bottom that the stack is to have at first.
Address adopt_main_stack(ByteRange stack, Address previous_end);

// As it was last adopted. The kernel has no name for the stack in the child of a resumed process.
bool is_in_main_stack(Address address);

}  // namespace nv::process
