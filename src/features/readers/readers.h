// Readers: programs that see one state of a store, beside its writer or without one.
//
// The state is a store::Snapshot with a hold. It is the source of an ordinary working copy, whose views are
// never writable. So pointers, lazy loading, the locks' proxies and segments are as in a writer.
//
// Invariants:
//   - All that has been loaded, and all that a fault would load, is of one state.
//   - That state moves only while the world is stopped, and no thread is in a region.
//   - A reader and the writer share only the store's files, and neither waits for the other.
//
// The functions here need a RuntimeScope.
#pragma once

#include "commit/page_policy.h"
#include "store/error.h"

namespace nv::readers {

const commit::PagePolicy& read_only_policy();
// Holds the store's state, and attaches it.
bool open_store(const char* path, store::Error& error);
// For a thread outside any region. Returns 1 if the state has moved, 0, or a negated errno value.
long refresh();

// For a feature that shows the state by its own means. The first is the part of open_store() that attaches
// nothing. The second is null, or stands for refresh(), and is called with no scope.
bool hold_state(const char* path, store::Error& error);
NV_EXTERN long (*refresh_instead)();

// For this folder. The working copy has a new layout, which each thread takes up as the world goes on.
void renew_views();

}  // namespace nv::readers
