// Making an epoch's changes to files durable, by what its undo log names.
#pragma once

#include "os/text.h"

namespace nv::resume {

// Before the snapshot that ended the epoch is committed. Returns false, having said why, if it cannot. A
// later sync would prove nothing, so all of those fail too.
bool sync_changes(uint64_t epoch);
// Once it has been. If earlier commits are kept, so are the stashes.
void retire_changes(uint64_t epoch);

// Like sync_path(), while the job runs. A failure counts as one of sync_changes().
void sync_now(const os::Text& path, long call);

// Syncs whatever has that name, with fsync or syncfs. Returns an error only if data may have been lost.
long sync_path(const os::Text& path, long call);

}  // namespace nv::resume
