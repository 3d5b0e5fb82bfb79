// Which threads have written persistent memory since the last snapshot.
//
// A snapshot protects every view again, so a thread's first write after one is always noticed. A region whose
// thread has not written since need not hold up the next.
#pragma once

#include "commit/state.h"

namespace nv::commit {

// Before the thread writes to a chunk that it has not opened yet.
void note_write();
// While the world is stopped for a snapshot, and once that is durable.
void end_epoch();
void note_epochs_durable();
// Whether a snapshot might catch some thread in the middle of an update.
bool is_snapshot_held_up();

}  // namespace nv::commit
