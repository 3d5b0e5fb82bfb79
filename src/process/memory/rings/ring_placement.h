// Mapping an io_uring at a given address. Since Linux 6.4 the kernel takes no address for that, in mmap or in
// mremap, so every place that it would rather choose is filled for a moment.
#pragma once

#include "os/files/file.h"
#include "process/memory/mapping.h"

namespace nv::process {

bool is_ring_descriptor(int descriptor);

// The rest of the calling process must be as the table says. Returns the address or an error.
long map_ring_in_place(const Mapping& mapping, const os::File& ring);

}  // namespace nv::process
