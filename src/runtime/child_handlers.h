// What the runtime does first in a forked child, on the program's side of the gate.
#pragma once

namespace nv::runtime {

// Handlers run in the order in which they were added.
void run_in_children(void (*handler)());
// In the child of a call that runs none of pthread_atfork's handlers, such as _Fork.
void run_child_handlers();

}  // namespace nv::runtime
