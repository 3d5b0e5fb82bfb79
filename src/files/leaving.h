// Committing held files, and giving them back while the program runs. These need no turn, and must have none.
#pragma once

namespace nv::files {

// Outside a region, nvsync(). Inside, returns 0, and the unlock that ends the region waits instead.
long sync_files();

// Writes back and drops those that the program has closed and unmapped: now, or when the region ends.
void let_idle_files_go();

// For exec: brings every file up to date, and keeps it. Returns 0, or an error after a message.
long write_all_back();

// The thread has done what persistent memory alone does not record, so its region cannot be undone.
void note_irrevocable();

// The layer's part in commit::FileKeeper.
void finish_region();

}  // namespace nv::files
