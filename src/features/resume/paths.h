// Naming files so that the job's directory can move.
//
// A portable path is relative if it lies under the directory in which the job was started, and else absolute.
#pragma once

#include <sys/stat.h>

#include "os/files/paths.h"
#include "os/memory.h"

namespace nv::resume {

os::Text portable(std::string_view absolute);
os::Text located(std::string_view portable_path);
// Points a path that the program has kept from an earlier run at the present directory. Returns whether it
// had to.
bool follow_move(os::Text& path);

// Absolute and without symbolic links, or empty. With `follows`, the file must exist. Otherwise only its
// directory must.
os::Text resolved(int directory, const os::Text& path, bool follows);
os::Text parent_of(std::string_view path);

// Visits the path, and then each directory above it.
template <class Visit>
void for_itself_and_parents(std::string_view path, Visit visit) {
  for (size_t end = path.size(); end != 0 && end != std::string_view::npos; end = path.rfind('/', end - 1))
    visit(std::string_view(path.data(), end));
}

// The path of what the descriptor has open. Empty if it has none, or is made up.
os::Text name_of_open(int descriptor);
// Whether the file that is open as `status` still has the name that path_of() gave.
bool is_named(const os::Text& path, const struct stat& status);
// Whether the path lies where the kernel makes files up.
bool is_synthetic(std::string_view path);

uint64_t sum_of(std::string_view text);

void add_text(os::Array<char>& bytes, std::string_view text);
// To a list in which each ends with a zero.
inline void add_path(os::Array<char>& list, std::string_view path) {
  add_text(list, path);
  list.push_back('\0');
}

}  // namespace nv::resume
