// Giving a whole store an earlier state, or another store's.
//
// Both take a store that is open and not started, and leave it fit only to be closed. Whatever interrupts
// them, the store has either its old state or the new one, with the superblock's account of its users.
#pragma once

#include "store/snapshot.h"
#include "store/store.h"

namespace nv::store {

// First keeps the state that it leaves as the snapshot `left_as`. If it is refused, it changes nothing.
bool restore_snapshot(Store& store, const char* name, const char* left_as, Error& error);

// The store may differ from `wanted` only in those pages. Holds on its present state stay whole.
bool overwrite(Store& store, const Snapshot& wanted, PageRuns& pages, Error& error);

}  // namespace nv::store
