// Keeping a sealed thread out of some directories, with Landlock.
#pragma once

#include <initializer_list>
#include <string_view>

namespace nv::views {

// The paths are absolute and without symbolic links; an empty one is ignored. Landlock also keeps the thread
// from other processes' memory and descriptors. Returns false if it is not to be had.
bool keep_from_files(std::initializer_list<std::string_view> directories);

}  // namespace nv::views
