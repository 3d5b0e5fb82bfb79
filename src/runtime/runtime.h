// The runtime layer: start-up, and bringing each part to life when the program first needs it. Features join
// in through feature.h.
//
// Invariants:
//   - An entry point may run before the library's constructor, so whatever opens or wakes calls start()
//     first.
//   - One thread at a time opens the store, or does what a feature must do around that.
//   - A forked child does not get a store while its parent has it open. With named memory, it can open no
//   other.
//
// The functions here are for the entry points, in src/api, preload and the features, and need no
// RuntimeScope.
#pragma once

#include <atomic>

#include "os/futex.h"
#include "os/state.h"
#include "runtime/plan.h"
#include "store/error.h"

namespace nv::runtime {

struct State {
  bool heap_persists = false;  // Whether malloc returns persistent memory to the program.
  // Whether an unlock is the first use of persistence: a heap was given a store, and no thread has started
  // yet.
  bool unlock_wakes = false;
  bool has_started = false;
  bool is_detached = false;
  bool store_had_crashed = false;
  std::atomic<bool> store_is_ready{false};
  os::Lock open_lock;
  Plan plan;

  void leave_parents_store();
};
NV_EXTERN State state;

// Reads the settings and looks the program over, once. The constructor calls it, unless another got here
// first.
void start();

// Before anything that makes a thread, or otherwise needs the gate.
void need_threads();
// Whether that would find the addresses, descriptors and processes that it takes. If not, nothing has
// changed.
bool has_means_for_threads();
// The runtime sleeps again in a forked child, so what must have it awake there is done anew.
void run_now_and_in_children(void (*work)());

// Opens the store, unless that is done or nothing persists. `path` may be null.
bool open_store(const char* path, store::Error& error);
// The same for the API's other calls, which end the program on failure.
void need_store();
// Whether the program has named memory, and so could call need_store() at any time.
bool may_open_store();
// False if the program has another allocator than the C library's.
bool sees_malloc();

// Whether this is a forked child that has not taken its parent's store over.
bool is_detached();
// Has such a child try to, which may wait. Returns false if it is still detached.
bool own_store();
// False in such a child once it is certain that its objects will not be kept.
bool may_change_objects();
bool store_had_crashed();

}  // namespace nv::runtime
