// Telling other programs under the library that a file's contents are in a store, whichever store is theirs.
//
// A claim is an abstract socket's name, which goes when its holder dies. Any lock on the file itself would
// get in the way of the program's own.
#pragma once

#include "os/clock.h"
#include "os/files/file.h"
#include "os/files/status.h"

namespace nv::files {

using os::Inode;

// Returns false if another still holds it after `wait`. It lasts while `socket` is open. Where sockets are
// denied, nobody holds one.
bool claim(Inode inode, os::File& socket, Duration wait);
// The same by name. Whoever recovers a store claims its directory, so that others can tell it from a program
// that is using the store.
bool claim(const char* path, os::File& socket, Duration wait);

// Many can share a claim, which does not keep anybody from taking it. It lasts while `socket` is open.
void share_claim(Inode inode, os::File& socket);
bool has_sharers(Inode inode, size_t least = 1);

}  // namespace nv::files
