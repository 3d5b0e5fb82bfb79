// Persistent memory as a part of the program's memory, with the same advice and within the same limits.
#pragma once

#include "os/range.h"
#include "process/resources.h"

namespace nv::commit {

// For the process layer; see process/hooks.h.
ByteRange place_for_advice(ByteRange range);
ByteRange next_used_range(Address from);
size_t touched_bytes();

// What attaching a store takes.
process::Needs needs_of_store();
// Whether ulimit -v makes the heap smaller than it could be without a store.
bool is_heap_cramped();
// Before the runtime wakes: the heap stays volatile, and takes only the addresses that it uses.
void do_without_store();

}  // namespace nv::commit
