// Telling the tool which blocks of the heap are objects, and keeping freed ones from reuse for a while.
#pragma once

#include "os/range.h"
#include "os/text.h"

namespace nv::ordinary {

// Before anything is allocated.
void watch_blocks();

// These need the turn.
// Once the heap has been recovered, and whenever a reader has moved to another state.
void show_stored_blocks();
// Those that are live, in order.
void for_each_block(void (*visit)(ByteRange block, ByteRange object));

// Adds what lies at that address, and returns the place in the program that freed it, if that is known. It
// takes no lock.
const void* describe_block(Address address, os::Text& text);

}  // namespace nv::ordinary
