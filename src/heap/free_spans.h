// Which spans the records say are free, for a snapshot that need not keep their contents.
#pragma once

#include "os/memory.h"

namespace nv::heap {

// Adds the runs of such spans, in order. The world must be stopped.
void list_recorded_free_spans(os::Array<ByteRange>& ranges);

}  // namespace nv::heap
