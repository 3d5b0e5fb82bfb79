// Finding a file's absolute path, without symbolic links.
#pragma once

#include "os/text.h"

namespace nv::files {

// Empty if the file has no name.
os::Text path_of(int descriptor);
// Only the file's directory needs to exist. Empty if that does not.
os::Text resolve_name(int directory, const char* path);

}  // namespace nv::files
