// Auditing the tables that say whose each frame is.
#pragma once

#include "cli/audit/census.h"

namespace nv::tool {

// Gives the census's vaults, which the catalogue has listed, their frames.
void read_frame_tables(Reader& reader, Census& census);

// Where the store keeps that byte of the heap or a vault, after an edit that gives its chunk a frame if it
// has none. Returns 0 if no frame is free.
Address provide_frame(Census& census, Memory& memory, Address address);

}  // namespace nv::tool
