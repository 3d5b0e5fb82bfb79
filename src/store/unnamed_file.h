// Files that have no name, so that the file system frees them when their last user goes, or after a power
// failure.
#pragma once

#include "os/files/file.h"

namespace nv::store {

// Makes an empty one on the directory's file system. Fails with EOPNOTSUPP where an open file always has a
// name, as on NFS.
long create_unnamed(const os::File& directory, os::File& file);

}  // namespace nv::store
