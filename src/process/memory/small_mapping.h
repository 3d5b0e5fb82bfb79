// When a small, writable, private mapping of a file moves into the memfd.
//
// A large one moves as it is written, which it often never is, and until then system calls take the slow
// path. A small one is not worth that. But many are only closed, read and unmapped, so the latest may wait
// until it is written or the program makes some other call.
#pragma once

#include "os/range.h"

namespace nv::process {

constexpr size_t kLargestSmallMapping = kMiB;

// Whether a new mapping of this size counts as small. Since a snapshot stores all that has moved, a program
// that has snapshots gets only so many.
bool take_as_small(size_t size);
// Returns false if another is waiting.
bool put_off_moving(ByteRange range);
// The one that is waiting, if any.
void move_small_mapping();

}  // namespace nv::process
