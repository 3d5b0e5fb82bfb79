// Starting threads in views, on private stacks.
//
// The C library reaches into every thread's control block and TLS, which lie at the top of the stack that it
// made. So that stack stays shared, and the program's function runs on a second one in the view's domain.
#pragma once

#include "features/views/views.h"
#include "process/self.h"
#include "runtime/thread_calls.h"

namespace nv::views {

// For a call that is about to start a thread in that view. These are as ThreadCallObserver's creating() and
// call_ended().
int plan_thread(long view, const pthread_attr_t* attributes, runtime::ThreadFunction& function);
void drop_unused_plan();

void observe_thread_calls();

// The rest is this folder's part in process::Guard.
void assign_view(process::ThreadIndex child);
void unassign_view(process::ThreadIndex child);
void begin_in_view(bool reused);
void end_in_view();
// In a forked child.
void become_only_thread();

}  // namespace nv::views
