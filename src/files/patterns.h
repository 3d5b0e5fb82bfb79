// Which files NVTHREADS_FILES means.
#pragma once

#include "os/text.h"

namespace nv::files {

// Relative patterns start at the directory that is current now.
void set_patterns(const os::Text& patterns);

// The path must be absolute, and without symbolic links.
bool is_chosen(std::string_view path);

// Both are empty if there is no such file, or it has no name.
os::Text path_of(int descriptor);
os::Text resolve(int directory, const char* path);
// As resolve(), but only the file's directory needs to exist.
os::Text resolve_name(int directory, const char* path);

}  // namespace nv::files
