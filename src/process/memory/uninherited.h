// Mappings that the kernel gives no new process, such as the buffer of a perf event or the ring of Linux AIO.
// A new thread must not have a gap there, which the kernel would give to its next mapping.
#pragma once

#include "os/range.h"

namespace nv::process {

// Asks the kernel to let new threads inherit the mapping, and remembers if it refuses.
void pass_to_new_threads(ByteRange range);

// In a new thread, within an AddressSpaceChange: maps again what it lacks, or else reserves the addresses.
void replace_uninherited();

}  // namespace nv::process
