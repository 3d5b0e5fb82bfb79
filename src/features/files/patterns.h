// Which files NVTHREADS_FILES means.
#pragma once

#include "os/text.h"

namespace nv::files {

// Relative patterns start at the directory that is current now.
void set_patterns(const os::Text& patterns);

// The path must be absolute, and without symbolic links.
bool is_chosen(std::string_view path);

}  // namespace nv::files
