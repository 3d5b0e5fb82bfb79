// How the calling thread is coming to its end, as the C library has noted it.
#pragma once

namespace nv::process {

// Call once, from the program's side of the gate.
void locate_unwinding_state();

// Whether it has acted on a cancellation, or called pthread_exit.
bool is_unwinding();
bool was_cancelled();

}  // namespace nv::process
