// Having the loader put the library into a program.
#pragma once

#include <optional>
#include <string>

namespace nv::cli {

// Sets LD_PRELOAD for the program at this path. Returns why the loader would not load the library, if so.
std::optional<std::string> preload_library(const std::string& program);

}  // namespace nv::cli
