// What the process layer asks about persistent memory as a part of the program's; see process/hooks.h.
#pragma once

#include "os/range.h"

namespace nv::commit {

ByteRange place_for_advice(ByteRange range);
ByteRange next_used_range(Address from);
size_t touched_bytes();

}  // namespace nv::commit
