// Starting threads in views, on private stacks.
//
// The C library reaches into every thread's control block and TLS, which lie at the top of the stack that it
// made. So that stack stays shared, and the program's function runs on a second one in the view's domain.
#pragma once

#include "runtime/thread_calls.h"

namespace nv::views {

// For a call that is about to start a thread in that view. These are as ThreadCallObserver's creating() and
// call_ended().
int plan_thread(long view, const pthread_attr_t* attributes, runtime::ThreadFunction& function);
void drop_unused_plan();

// From now on, follows the program as it starts threads and forks.
void observe_threads();

}  // namespace nv::views
