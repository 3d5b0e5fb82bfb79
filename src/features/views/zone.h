// The memory behind the volatile domains. For the files of this folder.
//
// While the runtime is awake, it is one shared mapping that every thread inherits. No descriptor leads to it,
// so a process that has unmapped a part cannot get that back. While the runtime sleeps it is private, so that
// a plain fork copies it.
#pragma once

#include "features/views/ids.h"

namespace nv::views {

void reserve_zone();
void share_zone();

// Makes a writable range read as zeros, and gives its memory back. Fails in a sealed thread.
bool discard(ByteRange range);

// A forked child gets what its one thread needs in order to go on, and nothing of any other domain.
void copy_zone_for_fork();
void discard_fork_copy();
void install_fork_copy();

}  // namespace nv::views
