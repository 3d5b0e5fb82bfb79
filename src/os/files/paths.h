// Asking the kernel for absolute paths, which have no symbolic links. Each is empty on failure.
#pragma once

#include "os/text.h"

namespace nv::os {

Text current_directory();
// As /proc shows it: what has no name is described, and what has lost its name ends in " (deleted)".
Text path_of(int descriptor);
// The file must exist.
Text path_of(int directory, const char* path);

// What a symbolic link holds, which need not be such a path.
Text read_link(const Text& path);

// The first keeps its last slash.
constexpr std::string_view directory_of(std::string_view path) { return before(path, path.rfind('/') + 1); }
constexpr std::string_view base_name_of(std::string_view path) { return from(path, path.rfind('/') + 1); }
// Whether the path is the directory's own, or lies under it.
constexpr bool is_within(std::string_view path, std::string_view directory) {
  return path.starts_with(directory) && (path.size() == directory.size() || path[directory.size()] == '/');
}

}  // namespace nv::os
