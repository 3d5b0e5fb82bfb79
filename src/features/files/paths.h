// Finding a file's absolute path, without symbolic links, and whether NVTHREADS_FILES means it.
#pragma once

#include "os/text.h"

namespace nv::files {

// Empty if the file has no name.
os::Text path_of(int descriptor);
// Only the file's directory needs to exist. Empty if that does not.
os::Text resolve_name(int directory, const char* path);
// Where the attached store lies now.
os::Text real_store_path();

// The path must be such a one. Relative globs start at the directory in which the program did.
bool is_chosen(std::string_view path);

}  // namespace nv::files
