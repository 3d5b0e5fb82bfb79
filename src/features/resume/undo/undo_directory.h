// The directory "undo" of a job's store, which has the undo logs and the stashes, and its mirror in the
// replica.
//
// A mirror that has its name is whole: it has all that was synced in the store's. It gets its name last, and
// loses it first.
#pragma once

#include "os/text.h"

namespace nv::resume {

// `side` is the store or the replica.
os::Text undo_directory(const os::Text& side);
// The store's inode, which a copy of the store does not have; or 0 if there is none.
ino_t undo_directory_inode();
// Makes the names of the store's logs durable. Returns 0 or an error.
long sync_undo_directory();
void discard_stashes();
// Once the logs are closed.
void remove_undo_directories();

// Gives a store that has lost its own the mirror's contents, and refuses to go on if there is none.
void recover_undo_directory();

// Whether the mirror is being kept up.
bool has_mirror();
// Makes one, unless the replica has it already. Nothing may be logged meanwhile. Returns has_mirror().
bool start_mirror();
void drop_mirror();
// The job goes on without the mirror if this is an error.
void check_mirror(long result);

}  // namespace nv::resume
