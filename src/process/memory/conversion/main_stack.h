// The main thread's stack, which the kernel no longer grows once it lies in the memfd.
#pragma once

#include "os/range.h"

namespace nv::process {

// When the runtime wakes. Returns the bottom that the stack is to have at first.
Address adopt_main_stack(ByteRange stack, Address previous_end);

// As it was last adopted. The kernel has no name for the stack in the child of a resumed process.
bool is_in_main_stack(Address address);

}  // namespace nv::process
