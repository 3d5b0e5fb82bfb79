// Freed blocks wait here before they are used again. The metadata already calls them free, so a crash leaks
// none.
//
// A thread has a queue of its own, since its frees may not have settled. What it leaves at its exit goes to
// one that all share. The functions here need a RuntimeScope.
#pragma once

#include "store/extents.h"

namespace nv::checked::quarantine {

void add(ByteRange block);
// For a block that an earlier run may have freed. Returns false once the limit's worth has been passed over.
bool add_inherited(ByteRange block);

// An arena has no volatile lists to keep a block from, so its allocator steps around the latest few.
void add_in_segment(store::SegmentId segment, size_t offset);
bool holds_in_segment(store::SegmentId segment, size_t offset);

// In a new thread, which has not inherited its creator's queue.
void forget_own();
// As commit::Observer::thread_exiting().
bool hand_over();

}  // namespace nv::checked::quarantine
