// Reading directories from the job's own memory.
//
// A position in a directory means nothing once entries have been made again by a rollback, or on another file
// system. So the first read takes the whole listing, and positions are offsets in that.
#pragma once

#include "features/resume/descriptors/marks.h"

namespace nv::resume {

// Before a descriptor is duplicated, so that a directory's two have one position.
void share_listing(int descriptor);
// The descriptor that had this mark has been closed.
void release_listing(const Mark& mark);

}  // namespace nv::resume
