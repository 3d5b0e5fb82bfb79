// The API layer: starting the runtime, and bringing each part to life when the program first needs it. The
// rest of this folder is the functions of the public headers, and what start-up decides from the settings.
//
// Invariants:
//   - An entry point may run before the library's constructor, so whatever opens or wakes calls start()
//     first.
//   - One thread at a time opens the store, recovers its files or starts the spaces.
//   - A forked child does not get a store while its parent has it open. With named memory, it can open no
//   other.
//
// The functions here are for the entry points, in this folder and in preload/, and need no RuntimeScope.
#pragma once

#include <atomic>

#include "config/settings.h"
#include "os/state.h"
#include "store/error.h"

namespace nv::api {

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

// Before any function of smv_lib.h.
void need_views();

// Before any function of petamem.h or nvpool.h. Returns 0 or a negated errno value.
long need_spaces();
// Whether the program calls some function of petamem.h that no other library could have.
bool uses_spaces();

// Opens the store, unless that is done or nothing persists. `path` may be null.
bool open_store(const char* path, store::Error& error);
// The same for the API's other calls, which end the program on failure.
void need_store();
// Recovers the mapped files in the program's store, unless that is open, and leaves it closed.
void recover_files();
// Whether the program has named memory, and so could call need_store() at any time.
bool may_open_store();
// False if the program has another allocator than the C library's.
bool sees_malloc();

// Whether malloc returns persistent memory to the program.
NV_EXTERN bool heap_persists;
// Whether an unlock is the first use of persistence: a heap was given a store, and no thread has started yet.
NV_EXTERN bool unlock_wakes;
// Whether this is a forked child that has not taken its parent's store over.
bool is_detached();
// Has such a child try to, which may wait. Returns false if it is still detached.
bool own_store();
// False in such a child once it is certain that its objects will not be kept.
bool may_change_objects();
bool store_had_crashed();

}  // namespace nv::api
