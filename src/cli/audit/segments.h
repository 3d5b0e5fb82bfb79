// The part of a census that concerns spaces, pools and persistent domains.
#pragma once

#include "cli/audit/census.h"

namespace nv::cli {

// Needs the heap's blocks and objects, and takes the catalogue's out of them.
void audit_segments(Reader& reader, Census& census);

}  // namespace nv::cli
