// Keeping other programs from a file during a rollback, with the kernel's leases.
//
// A lease is given only while nobody else has the file open, and holds up whoever opens it afterwards. Only
// the file's owner gets one, and only on a local file system.
#pragma once

#include "features/resume/undo/aside.h"
#include "os/clock.h"

namespace nv::resume {

// Tries for so long. Until the descriptor is closed, this process must not open the file again either.
bool exclude_others(const Opened& file, Duration patience);
// False if that cannot be told. The threads of a run that has just been killed may have yet to let go.
bool has_writers(const os::Text& path, Duration patience);
// Removes the file if it is empty, and nobody is about to write it. Returns 0 or an error.
long remove_if_unused(const os::Text& path);

}  // namespace nv::resume
