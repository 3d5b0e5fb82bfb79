// Telling what an open region has written from what its thread wrote before it. An exit needs that, since a
// program may take a lock only to keep its other threads still, and exit with it.
//
// In a program with names, the policy takes a look as the region starts, which changes nothing about what
// commits together. Looking at every region would double the cost of each or worse, so a thread has a budget,
// and a reserve for regions that start at a new place.
#pragma once

namespace nv::commit {

// The thread has taken its first lock, and has not written under it yet. Needs no scope.
void note_region_start(const void* caller);
// On the flusher, as time passes.
void renew_looks();
// In a new thread.
void start_looking();

}  // namespace nv::commit
