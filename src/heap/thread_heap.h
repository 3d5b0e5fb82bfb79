// What one thread holds of the heap: cached blocks, and whatever it has freed until that has settled.
#pragma once

#include "heap/free_lists.h"

namespace nv::heap {

// Returns 0 if there is no room.
Address take_small(size_t size_class);
Taken take_large(uint32_t length, uint32_t alignment, bool zeroed);

// Both offer the block to the observers. One that keeps it hands it on with the third.
void give_small(size_t size_class, Address block);
void give_large(Extent extent);
void reuse_block(ByteRange block);

bool wants_early_release();
// Between two steps of the allocator: lets other threads have what this one has freed, if that is much.
void settle_loose_frees();

// Unless the span is `dirty`, it holds zeros.
void write_empty_slab(SpanIndex span, size_t size_class, bool dirty);

}  // namespace nv::heap
