// Formatting for people and for programs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace nv::tool {

// With its quotes. Bytes that are not UTF-8 come out as the characters of the same numbers.
std::string json_string(std::string_view text);
// With control characters escaped.
std::string printable(std::string_view text);
std::string human_size(uint64_t bytes);
std::string hexadecimal(uint64_t number);

}  // namespace nv::tool
