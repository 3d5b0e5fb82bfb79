// A thread's view under shared pages: opening chunks for writing, and closing them after a snapshot.
#pragma once

#include "commit/shared/shared_pages.h"

namespace nv::commit {

// After a fault that has opened a chunk.
void populate_if_filling(Address address);
// What the kernel may still be writing while the thread sleeps through a snapshot.
void remember_buffer(ByteRange range);
// Between system calls: makes the thread's next write fault, wherever it is. Returns how many openings that
// has undone, outside segments.
size_t close_shared_view();

}  // namespace nv::commit
