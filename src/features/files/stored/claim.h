// Telling other programs under the library that a file's contents are in a store, whichever store is theirs.
//
// A claim is an abstract socket's name, which goes when its holder dies. Any lock on the file itself would
// get in the way of the program's own.
#pragma once

#include <sys/stat.h>

#include "os/clock.h"
#include "os/files/file.h"

namespace nv::files {

struct Inode {
  uint64_t device = 0;
  uint64_t number = 0;

  static Inode of(const struct stat& status) { return {status.st_dev, status.st_ino}; }
  bool operator==(const Inode&) const = default;
};

// Returns false if another still holds it after `wait`. It lasts while `socket` is open. Where sockets are
// denied, nobody holds one.
bool claim(Inode inode, os::File& socket, Duration wait);

// Many can share a claim, which does not keep anybody from taking it. It lasts while `socket` is open.
void share_claim(Inode inode, os::File& socket);
bool has_sharers(Inode inode, size_t least = 1);

}  // namespace nv::files
