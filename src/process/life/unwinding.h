// How the calling thread is coming to its end, as the C library has noted it.
#pragma once

#include "os/range.h"

namespace nv::process {

// Call once, from the program's side of the gate.
void locate_unwinding_state();

// Whether it has acted on a cancellation, or called pthread_exit.
bool is_unwinding();
bool was_cancelled();
// Where it keeps the thread's id, which is cleared at the end. 0 if it does not say.
Address own_id_field();

}  // namespace nv::process
