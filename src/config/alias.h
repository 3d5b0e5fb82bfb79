// Programs that were linked when the soname was libnvthreads.so still ask the loader for that name. The alias
// is an empty library that has it. Preloaded after the real one, it keeps the loader from looking for
// another.
#pragma once

#include <string_view>

namespace nv::config {

// From the library's directory.
constexpr std::string_view kAliasPath = "/nvthreads/alias.so";

}  // namespace nv::config
