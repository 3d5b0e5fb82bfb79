// Making an epoch's changes to files durable, by what its undo log names.
#pragma once

#include "os/text.h"

namespace nv::resume {

// Before the snapshot that ended the epoch is committed. Returns false, having said why, if it cannot. A
// later sync would prove nothing, so all of those fail too.
bool sync_changes(uint64_t epoch);
// Once it has been.
void retire_changes(uint64_t epoch);

// While the job runs, for the directory that has this path in it. A failure counts as one of sync_changes().
void sync_parent_now(const os::Text& path);

// Syncs whatever has that name, with fsync or syncfs. Returns an error only if data may have been lost.
long sync_path(const os::Text& path, long call);

}  // namespace nv::resume
