// What the program reads from the entries that need editing.
#pragma once

#include "process/gate/call.h"
#include "process/procfs/entries.h"

namespace nv::process {

// read or pread64 of a stat, statm or status file.
long read_edited(Call& call, const ProcEntry& entry);
// getdents64 or getdents of the list of tasks.
long list_tasks(const Call& call);

}  // namespace nv::process
