// Scrubbing what the mirrors of a store keep for holds, and copying it to a mirror that is filling.
#pragma once

#include "store/replica/mirrors.h"

namespace nv::store {

// What is damaged on both is left for those who read it to find. A mirror that cannot be written is left
// behind.

// Of up to KeptFiles::kEntriesAtOnce slots.
void scrub_slots(Mirrors& mirrors, SlotIndex first, SlotIndex end);
// Gives each mirror a sound copy of every snapshot's file that either of those in step has.
void scrub_snapshot_files(Mirrors& mirrors);

}  // namespace nv::store
