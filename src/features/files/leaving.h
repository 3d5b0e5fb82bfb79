// Committing managed files, and giving them back while the program runs. These must have no turn, unless they
// say otherwise.
#pragma once

#include "features/files/managed_files.h"

namespace nv::files {

// Outside a region, nvsync(). Inside, returns 0, and the unlock that ends the region waits instead.
long sync_files();
// Whether the thread has made such a call, and not yet that unlock.
bool is_sync_owed();

// Whether any thread but the caller is alive.
bool has_other_threads();
// Whether this process has it mapped or open. Needs a turn.
bool is_in_use(const ManagedFile& file);
// Writes back and drops those that the program has closed and unmapped: now, or when the region ends.
void let_idle_files_go();

// Brings every file up to date. The caller is the only thread, and holds no lock.
bool write_back_and_keep(store::Error& error);
// The same for exec, by any thread. Returns 0, or an error after a message.
long write_all_back();

// Inside a region, for a file that is about to get a name which the store cannot learn in time: gives it the
// copy as it is, so that a crash cannot leave old contents under that name. Needs a turn.
bool write_ahead_of_region(ManagedFile& file, store::Error& error);

// The thread has done what persistent memory alone does not record, so its region cannot be undone. It may
// have a turn.
void note_irrevocable();

// The layer's part in commit::FileKeeper.
void finish_region();

}  // namespace nv::files
