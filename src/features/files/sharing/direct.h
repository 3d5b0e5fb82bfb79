// Chosen files that are left to the kernel, because several forked workers map them each for itself.
//
// A store has one process, and a copy can be shared only through a fork. So nothing but the page cache can
// show such workers each other's writes.
//
// Invariant: no file is held while a process under the library maps it directly. One side shares the file's
// claim and then looks for a holder; the other takes the claim and then looks for sharers.
#pragma once

#include "features/files/calls/calls.h"
#include "features/files/stored/claim.h"
#include "os/range.h"

namespace nv::files {

// At the start.
void start_family();
// In each forked child, once its runtime is awake.
void join_family();

// The process that forked this one, or 0 if this is no forked child.
pid_t forking_parent();
// Whether this is a forked child that has stayed in its session, and has a sibling that has not called exec.
// It may wait a moment for one, so it must have no FilesGuard.
bool is_one_of_workers();

// With no guard. Passes the mmap on, unless another process holds the file.
long map_directly(Call& call, Next next, Inode inode);
// With no guard: before the range is unmapped, and after it has moved.
void note_direct_unmapping(ByteRange range);
void note_direct_move(ByteRange from, ByteRange to);

}  // namespace nv::files
