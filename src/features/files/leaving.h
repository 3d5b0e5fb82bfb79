// Committing managed files, and giving them back while the program runs. These must have no FilesGuard,
// unless they say otherwise.
#pragma once

#include "commit/regions/regions.h"
#include "features/files/managed_files.h"

namespace nv::files {

// It takes into account what other threads have unlocked for this one.
inline bool is_within_region() { return commit::what_release_does() == commit::Then::kStaysOpen; }

// Outside a region, nvsync(). Inside, returns 0, and the unlock that ends the region waits instead.
long sync_files();

// Whether any thread but the caller is alive.
bool has_other_threads();
// Whether this process has it mapped or open. Needs a FilesGuard.
bool is_in_use(const ManagedFile& file);
// Writes back and drops those that the program has closed and unmapped: now, or when the region ends.
void let_idle_files_go();

// Brings every file up to date. The caller is the only thread, and holds no lock.
bool write_back_and_keep(store::Error& error);
// The same for exec, by any thread. Returns 0, or an error after a message.
long write_all_back();

// Inside a region, for a file that is about to get a name which the store cannot learn in time: gives it the
// copy as it is, so that a crash cannot leave old contents under that name. Needs a FilesGuard.
bool write_ahead_of_region(ManagedFile& file, store::Error& error);

// The thread has done what persistent memory alone does not record, so its region cannot be undone. It may
// have a FilesGuard.
void note_irrevocable();
bool can_undo_region();

}  // namespace nv::files
