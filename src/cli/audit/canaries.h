// Finding what programs without checks have overrun, or written after freeing.
#pragma once

#include "cli/audit/census.h"

namespace nv::cli {

// Adds findings and edits to a census of the snapshot. It reads the end of every block.
void audit_canaries(const store::Snapshot& snapshot, Census& census);

}  // namespace nv::cli
