// Reading the table of mappings from a thread of the runtime's, which follows no changes.
#pragma once

#include "os/memory.h"
#include "process/memory/mapping.h"

namespace nv::process {

// Appends those entries, in ascending order. Returns false if the table is busy.
bool try_to_copy_entries(bool (*is_chosen)(const Mapping&), os::Array<Mapping>& copies);

}  // namespace nv::process
