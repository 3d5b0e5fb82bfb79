// Committing: the changed pages go to the log as one region.
#pragma once

#include "features/ordinary/ordinary.h"
#include "os/futex.h"
#include "process/self.h"

namespace nv::ordinary {

// Held for all of a commit, and by whoever else writes the store. It comes before the turn.
NV_EXTERN os::Lock commit_lock;

// Needs that lock, signals held, and the stack below. Returns 0 once memory is durable as it was at some
// instant of the call. Otherwise it returns an error, and adds the cause. With `keeps_turn`, nothing more can
// be finished until end_turn().
long commit_memory(bool keeps_turn, os::Text& cause);

// Runs work on the store, off the program's stack, which may be small. Needs the lock.
void run_on_own_stack(void (*run)(void*), void* work);
template <class Work>
void on_own_stack(Work work) {
  run_on_own_stack(process::run_work<Work>, &work);
}

// In a forked child.
void forget_commit();

}  // namespace nv::ordinary
