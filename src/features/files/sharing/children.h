// Forked children that share managed files, and what becomes of their writes once the store's owner has gone.
//
// Until then the owner commits them. Afterwards there is no store, so a child writes the pages that have
// changed to the file itself. It never does so after a crash, since the copy may hold half a region.
#pragma once

namespace nv::files {

// In a child, with no guard. Each returns 0, or an error after a message.
long sync_borrowed();
// Before an exit or exec.
long part_with_borrowed();
// If the owner has gone: writes and lets go those that the child has closed and unmapped.
void forget_idle_borrowed();

// In the owner, once it has written the files back for the last time and no thread runs.
void hand_files_over();

// daemon.cpp: taking managed files along through daemon().
//
// A child that shares a managed file has no store once its parent has gone. So the parent writes the files
// back and lets them go, the child takes the store over as any heir does, and then holds them again at the
// same addresses. The program must run no code in between. These need no scope.

// Before the fork. Does nothing if another thread or a child could use the files meanwhile, or a region is
// open.
void set_files_down();
bool are_files_set_down();
// In the child, or in the parent if there is none. Ends the program if that fails.
void take_files_up();

}  // namespace nv::files
