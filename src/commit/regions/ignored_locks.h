// The locks that were given to nvignore.
#pragma once

#include "os/range.h"

namespace nv::commit {

// Returns false if there are too many.
bool ignore_lock(const void* lock);
bool is_ignored(const void* lock);
// The locks in the range were destroyed or freed, and others may come to lie there.
void stop_ignoring(ByteRange range);

}  // namespace nv::commit
