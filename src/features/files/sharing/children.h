// Forked children that share managed files, and what becomes of their writes once the store's owner has gone.
//
// Until then the owner commits them. Afterwards there is no store, so a child writes the pages that have
// changed to the file itself. It never does so after a crash, since the copy may hold half a region.
#pragma once

#include "features/files/managed_files.h"

namespace nv::files {

// In a child, with no guard. Each returns 0, or an error after a message.
long sync_borrowed();
// Before an exit or exec.
long part_with_borrowed();
// If the owner has gone: writes and lets go those that the child has closed and unmapped.
void forget_idle_borrowed();

// In the owner, once it has written the files back for the last time and no thread runs.
void hand_files_over();

}  // namespace nv::files
