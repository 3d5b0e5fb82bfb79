// Updates that were left half done by a thread which ended with a robust mutex.
//
// The program may repair such an update under the mutex, so it goes on. The dead thread's region stays open,
// and becomes part of the region that takes the mutex over. Several such regions count as one.
//
// Invariant: an abandoned update commits only together with the repairs of all its mutexes.
#pragma once

#include <atomic>

#include "os/clock.h"
#include "os/state.h"
#include "os/text.h"

namespace nv::commit {

// When the oldest was abandoned, or 0 if there is none.
NV_EXTERN std::atomic<Duration> abandoned_since;
inline bool has_abandoned_update() { return abandoned_since.load(std::memory_order_relaxed) != 0ns; }

// The calling thread has made the mutex consistent, or is destroying it or initialising it again. This takes
// the address that the C library knows, and needs no scope.
void take_over_update(const void* mutex);

// The rest is for this folder.
// For a thread that is ending in a region which has written. Returns false if it holds no robust mutex.
bool abandon_update();
// Adds "thread 12 (name) holds the lock at ..., and has died ...".
void describe_abandoned_update(os::Text& text);
// In a forked child.
void forget_abandoned_updates();

}  // namespace nv::commit
