// Telling what an open region has written from what its thread wrote before it. An exit needs that, since a
// program may take a lock only to keep its other threads still, and exit with it.
//
// In a program with names, it takes a look as the region starts, which changes nothing about what commits
// together. With shared pages the look protects the thread's view again, so that the region's first write
// faults. With private pages it takes a digest of the thread's unpublished changes. Looking at every region
// would double the cost of each or worse, so a thread has a budget, and a reserve for regions that start at a
// new place.
#pragma once

#include "commit/state.h"
#include "store/log/change.h"

namespace nv::commit {

// The thread has taken its first lock, and has not written under it yet. Needs no scope.
void note_region_start(const void* caller);
// On the flusher, as time passes.
void renew_looks();

// With private pages: while this is set, the publisher reports each change that it takes.
NV_EXTERN bool is_weighing_changes;  // For each thread.
void weigh_published(PageIndex index, const Page& page, uint64_t lines, const store::ByteMasks& masks);
// The thread's region has ended in the log.
void forget_region_start();

// Whether the thread's open region is known to have written nothing.
bool is_region_empty();
// With private pages: whether writes from before the open region may be lost with it.
bool may_hold_earlier_writes();

// In a new thread.
void reset_region_starts();

}  // namespace nv::commit
