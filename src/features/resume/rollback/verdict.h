// How a file's history is to be taken back.
#pragma once

#include <array>

#include "features/resume/undo/aside.h"
#include "os/clock.h"
#include "os/memory.h"
#include "os/range.h"

namespace nv::resume {

// It is made durable before the file is touched, since that spoils the evidence.
struct Verdict {
  enum Kind : uint8_t {
    kLeave,
    kRestoreAll,   // Every block that was kept.
    kRestoreRuns,  // Only the bytes that the job has written.
    kSplice,       // Others' bytes move down over the job's, and the file is cut.
    kCollapse,     // Others' bytes move up, and the blocks below them are taken out; see below.
  };

  using Doomed = std::array<char, 512>;

  Kind kind = kLeave;
  bool keeps_size = false;  // Others have added to the file, so it stays even if the job made it.
  size_t offset = 0;        // Where others' bytes belong.
  size_t size = 0;          // The file's.
  // For a splice: if the file has `size` bytes or more, and those just after the others' begin so, it has yet
  // to be cut. For a collapse, the end of the padding.
  Doomed doomed = {};
  Duration modified = {};
  ByteRange doubtful = {};  // Nothing proves that what is taken back here is the job's; see unclaimed.h.

  static Verdict leave(bool keeps_size) { return {.keeps_size = keeps_size}; }
  bool moves_others() const { return kind == kSplice || kind == kCollapse; }
};

// splice.cpp: taking the job's appends out of a file to which others may be appending even now.
//
// Cutting the file would lose what came since the last look at it, so others are first excluded. One that
// keeps the file open cannot be. The job's bytes are then padded to whole blocks, which the file system takes
// out while it holds appends up. ext4 and XFS can.

// Before a verdict for a splice is made durable, with the bytes that it moves. It may become one for a
// collapse. Returns 0 or an error.
long prepare_splice(const Opened& file, const os::Text& path, Verdict& verdict, os::Array<char>& moved);
// For either. Returns 0 or an error. It can be interrupted, and run again.
long splice(const Opened& file, const Verdict& verdict, std::string_view moved);

}  // namespace nv::resume
