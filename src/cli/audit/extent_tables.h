// Auditing the tables that say whose each extent is.
#pragma once

#include "cli/audit/census.h"

namespace nv::cli {

// Gives the census's segments their extents.
void read_extent_tables(Reader& reader, Census& census);

// Where the store keeps that byte of the heap or a segment, after an edit that gives its chunk an extent if
// it has none. Returns 0 if no extent is free.
Address provide_extent(Census& census, Memory& memory, Address address);

}  // namespace nv::cli
