// Finding a program, and telling whether the library can be loaded into it.
#pragma once

#include <optional>
#include <string>

namespace nv::tool {

// Searches PATH as execvp does.
std::optional<std::string> find_executable(const std::string& name);

// Why preloading would silently do nothing, or could not work. Nothing if there is no such reason.
std::optional<std::string> obstacle_in(const std::string& path);

}  // namespace nv::tool
