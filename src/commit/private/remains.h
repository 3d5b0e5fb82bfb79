// Keeping what a freed block held out of a store that outlives the program.
#pragma once

#include "os/range.h"

namespace nv::commit {

// As drop_changes(), but each word that the thread has changed becomes zero. Taking a change back would bring
// back the secret that it overwrote. Returns whether that leaves anything to publish.
bool zero_changes(ByteRange range);
// Publishes the thread's changes without ending its region.
void publish_zeroed();

// Zeroes a range of the heap as the thread's own writes would, but without touching pages that have no data.
void clear_in_heap(ByteRange range);

}  // namespace nv::commit
