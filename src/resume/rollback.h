// Using the undo log: to make an epoch's changes durable, or to take them back.
#pragma once

#include "os/hash_map.h"

namespace nv::resume {

// Before the snapshot that ended the epoch is committed. Returns false, having said why, if it cannot.
bool sync_changes(uint64_t epoch);
// Once it has been.
void retire_changes(uint64_t epoch);

// Adds the sums of the portable paths that roll_back() would touch.
void list_changes(uint64_t epoch, os::HashMap<bool>& paths);
// Takes the files back to that snapshot, and empties the logs. It can be interrupted, and run again.
void roll_back(uint64_t epoch);

}  // namespace nv::resume
