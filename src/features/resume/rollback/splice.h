// Taking the job's appends out of a file to which others may be appending even now.
//
// Cutting the file would lose what came since the last look at it, so others are first excluded. One that
// keeps the file open cannot be. The job's bytes are then padded to whole blocks, which the file system takes
// out while it holds appends up. ext4 and XFS can.
#pragma once

#include "features/resume/rollback/verdict.h"
#include "features/resume/undo/aside.h"
#include "os/memory.h"

namespace nv::resume {

Verdict::Doomed read_doomed(int file, ByteRange range);

// Before a verdict for a splice is made durable, with the bytes that it moves. It may become one for a
// collapse. Returns 0 or an error.
long prepare_splice(const Opened& file, const os::Text& path, Verdict& verdict, os::Array<char>& moved);
// For either. Returns 0 or an error. It can be interrupted, and run again.
long splice(const Opened& file, const Verdict& verdict, std::string_view moved);

}  // namespace nv::resume
