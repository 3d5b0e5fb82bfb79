// Waiting for a region that has ended to become durable, where the program has been promised that it is.
#pragma once

#include "commit/state.h"

namespace nv::commit {

// Who made the promise, for a message. Null if nobody did.
using Promise = const char*;
constexpr Promise kSyncAtUnlock = "NVTHREADS_SYNC=unlock";

// For a thread that holds no lock, with no scope. It waits for other threads' regions however long they take.
// If the disk fails, or those regions cannot end before this thread goes on, it ends the program.
void acknowledge(Promise promise);

}  // namespace nv::commit
