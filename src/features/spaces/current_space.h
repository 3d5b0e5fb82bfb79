// The space that each thread is in. All spaces are shown at the same addresses, so a thread shows one at
// most.
#pragma once

#include "commit/segments/segment_kind.h"
#include "features/spaces/layout.h"

namespace nv::spaces {

// 0 for none. A new thread starts in its creator's. Needs no scope.
SegmentId current_space();
void switch_to(SegmentId space);
bool has_threads(SegmentId space);
// Unless it is 0, the threads that the calling one starts begin there instead. Needs no scope.
void start_threads_in(SegmentId space);

const commit::SegmentKind& space_kind();

}  // namespace nv::spaces
