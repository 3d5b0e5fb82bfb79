// Linux AIO: io_setup and its kin.
#pragma once

#include "os/range.h"

namespace nv::process {

// The rings of the kernel's own contexts, which the runtime finds when it wakes.
void note_earlier_aio_ring(ByteRange ring);
bool is_earlier_aio_ring(Address address);

}  // namespace nv::process
