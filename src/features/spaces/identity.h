// Which program this one counts as.
#pragma once

#include <string_view>

namespace nv::spaces {

// Call once, when the catalogue can be read. `chosen` is NVTHREADS_IDENTITY, or empty.
void set_identity(std::string_view chosen);
// The path by which the store knows the program.
std::string_view own_path();
// Where it lies now. That differs if it has moved.
std::string_view present_path();

}  // namespace nv::spaces
