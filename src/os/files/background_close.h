// Having the kernel close a file in the background.
//
// The last close of an unnamed file frees its blocks, which takes seconds for a gigabyte on a disk that
// discards them. A parent hears of an exit only after that.
#pragma once

#include "os/files/file.h"

namespace nv::os {

// Keeps the file open until the descriptor that this returns is closed, as by an exit. From Linux 6.9, that
// close does not wait for the file's. Returns an error if it has changed nothing.
long hold_for_background_close(const File& file);

}  // namespace nv::os
