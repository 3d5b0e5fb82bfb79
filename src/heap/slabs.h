// The free small blocks that all threads share.
#pragma once

#include <span>

#include "heap/layout.h"

namespace nv::heap {

inline Mark& mark_in_slab(Address block, const SizeClass& shape) {
  return at<Mark>(align_down(block, kSpanSize))[shape.index_at(block % kSpanSize)];
}

// Unless the span is `dirty`, it holds zeros.
void write_empty_slab(SpanIndex span, size_t size_class, bool dirty);

// Returns how many it found.
size_t take_blocks(size_t size_class, std::span<Address> blocks);
// Their frees must have settled. A slab that is left empty goes to `retire`.
void give_blocks(size_t size_class, std::span<const Address> blocks, void (*retire)(SpanIndex));

void add_recovered_slab(SpanIndex span, size_t size_class);
// Finds the free blocks of a slab from an earlier run. This must come before any of its blocks is freed.
void read_slab(SpanIndex span);

}  // namespace nv::heap
