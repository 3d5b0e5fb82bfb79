// What the program has told the kernel about its memory: locks, advice, seals and NUMA policies. The table of
// mappings keeps it, since asking the kernel at each commit would walk every page.
#pragma once

#include "os/range.h"

namespace nv::resume {

// After a call to mmap with these flags.
void note_mapped(ByteRange range, int flags);

// In the process that has been resumed, before the threads start, which inherit all but the locks.
void restore_advice();

}  // namespace nv::resume
