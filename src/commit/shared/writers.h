// With shared pages: which threads have written persistent memory since the last snapshot.
//
// A snapshot protects every view again, so a thread's first write after one is always noticed. A region whose
// thread has not written since need not hold up the next.
#pragma once

#include "commit/state.h"

namespace nv::commit {

// Before the thread writes to a chunk that it has not opened yet.
void note_write();
// The thread has protected its whole view again, and its region has not written.
void note_view_closed();
// A new thread may write wherever its creator could.
void inherit_writes();
// The thread's writes stay, and its slot may go to another.
void bequeath_writes();

// While the world is stopped for a snapshot, and once that is durable.
void end_epoch();
void note_epochs_durable();

bool has_undurable_writes();
// Whether a snapshot might catch the thread in the middle of an update.
bool holds_up_snapshot(const process::Thread& thread);
bool is_snapshot_held_up();
// Whether its open region is known to have written: it made the thread's first write since the last snapshot.
bool has_open_region_written(const process::Thread& thread);
// False if all that came after the last snapshot was written by regions that are still open.
bool may_have_finished_writes();

// In a forked child, whose view starts afresh.
void reset_writers();

}  // namespace nv::commit
