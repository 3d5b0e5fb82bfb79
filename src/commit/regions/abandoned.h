// Updates that were left half done by a thread which ended with a robust mutex.
//
// The program may repair such an update under the mutex, so it goes on. The dead thread's region stays open,
// and becomes part of the region that takes the mutex over. Several such regions count as one.
//
// Invariant: an abandoned update commits only together with the repairs of all its mutexes.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "os/clock.h"
#include "os/futex.h"
#include "os/range.h"
#include "os/state.h"
#include "os/text.h"

namespace nv::commit {

struct AbandonedUpdates {
  std::atomic<Duration> since{};  // When the oldest was abandoned, or 0 if there is none.
  os::Lock lock;                  // It comes before the log's.
  os::Text first;
  size_t count = 0;
  std::array<Address, 65536> mutexes{};

  std::span<Address> unrepaired() { return std::span(mutexes).first(count); }
  void forget() {
    since = 0ns;
    lock.reset();
    count = 0;
  }
};
NV_EXTERN AbandonedUpdates abandoned;
inline bool has_abandoned_update() { return abandoned.since.load(std::memory_order_relaxed) != 0ns; }

// The calling thread has made the mutex consistent, or is destroying it or initialising it again. This takes
// the address that the C library knows, and needs no scope.
void take_over_update(const void* mutex);

// The rest is for this folder.
// For a thread that is ending in a region which has written. Returns false if it holds no robust mutex.
bool abandon_update();
// Adds "thread 12 (name) holds the lock at ..., and has died ...".
void describe_abandoned_update(os::Text& text);

}  // namespace nv::commit
