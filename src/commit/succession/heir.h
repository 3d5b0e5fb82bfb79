// A forked child that may come to own its parent's store, as a daemon does.
//
// The heir starts with a volatile copy of persistent memory, and with the runtime asleep, so that a child
// which only calls exec stays cheap and single-threaded. It wakes at the first sign that it is more than
// that. From then on it commits as any program does, but to a stand-in store in memory. Once it has written,
// and the parent has let go of the real store, the flusher moves the stand-in's log there; see takeover.h.
//
// Invariants:
//   - A child has no descriptor or lock of the real store until it takes that over.
//   - It takes over only a store that holds exactly what it was forked with.
//   - A child whose writes to named memory will not reach the store says so, once.
//
// Unless they say otherwise, these are for the program's threads, and need no scope.
#pragma once

#include <atomic>

#include "os/state.h"

namespace nv::commit {

enum class Heir : uint8_t {
  kNone,     // It owns its store, or has none.
  kBarred,   // Its copy lacks something, or shares it with the parent. It stays a volatile copy.
  kAsleep,   // It has a volatile copy.
  kWaiting,  // It has a stand-in store.
  kRefused,  // The same, for good.
};
NV_EXTERN std::atomic<Heir> heir;

void wake_sleeping_heir();
inline void wake_heir() {
  if (heir.load(std::memory_order_relaxed) == Heir::kAsleep) [[unlikely]]
    wake_sleeping_heir();
}

inline bool is_heir() { return heir != Heir::kNone; }
inline bool has_volatile_copy() {
  const Heir stage = heir.load(std::memory_order_relaxed);
  return stage == Heir::kAsleep || stage == Heir::kBarred;
}

// Whether a child that was forked now could be an heir.
bool may_leave_heir();

// Waits for the parent to go, for NVTHREADS_WAIT at most. Returns whether the process is now no heir.
bool claim_store();
// The same in the child of daemon(), whose parent is certain to go. Says why if it fails.
void claim_store_as_daemon(int parent);
// After a commit that is about to be acknowledged. Ends a child that has written, and cannot have the store.
void claim_store_if_written();
// Before such a commit, for a child with a volatile copy. Returns false if it has written nothing.
bool wake_heir_if_written();

// In every forked child. One that was forked while the runtime slept has had no other notice.
void note_fork_of_heir();
// The child has left its parent's session.
void note_new_session();
// Before an exit or exec that the gate might not see.
void prepare_heir_to_leave(bool is_exec);

// The rest is for this folder.
// Adds the observers through which it hears of forks, exits and the flusher's ticks.
void watch_for_heirs();
// Whether the child that is being forked will be an heir that is not barred.
bool is_forking_heir();
// Whether a child may be comparing the store with its copy.
bool has_forked_heir();

}  // namespace nv::commit
