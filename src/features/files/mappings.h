// The program's mappings of managed files. They are all views of the one copy, so they may overlap. Needs a
// turn.
#pragma once

#include "os/range.h"

namespace nv::files {

// Both return false if there are too many.
bool note_mapping(ByteRange range);
bool note_unmapping(ByteRange range);
bool is_mapped(ByteRange range);

}  // namespace nv::files
