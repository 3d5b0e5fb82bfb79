// Two copies of the library in one program, where each would interpose on the other.
#pragma once

#include <string_view>

namespace nv::api {

// Starts the program again with the alias that lies beside `library` preloaded, so that the loader leaves the
// other copy out. Returns if that cannot help.
void restart_with_alias(std::string_view library);

}  // namespace nv::api
