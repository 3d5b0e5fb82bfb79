// Signal frames on the program's stacks, laid out as the kernel lays them out, and its alternate stack.
#pragma once

#include <ucontext.h>

#include "process/signals/queues.h"

namespace nv::process {

// Saves the context and `mask` in a frame, and points the context at the handler. Fails if the stack is full.
bool push_signal_frame(const Taken& taken, SignalSet mask, ucontext_t& context);

// Makes the real alternate stack the virtual one.
void adopt_alternate_stack();
stack_t alternate_stack();
void disable_alternate_stack();

}  // namespace nv::process
