// Two copies of the library in one program, where each would interpose on the other.
#pragma once

#include <string_view>

namespace nv::api {

// Starts the program again with the alias preloaded, so that the loader leaves `second` out. Ends it, with
// the reason, if that cannot help.
[[noreturn]] void restart_with_one_copy(std::string_view first, std::string_view second);

}  // namespace nv::api
