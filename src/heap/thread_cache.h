// The free blocks and spans that one thread keeps: for speed, and until their frees have settled.
#pragma once

#include "heap/spans.h"

namespace nv::heap {

// Returns 0 if there is no room.
Address take_small(size_t size_class);
void give_small(size_t size_class, Address block);

Taken take_large(uint32_t length, uint32_t alignment, bool zeroed);
void give_large(Extent extent);
bool wants_early_release();

// Both ways of giving go through the watcher, if there is one, which hands the block on with this.
void reuse_block(ByteRange block);

}  // namespace nv::heap
