// Parts of a text. string_view::substr() needs the C++ library, to throw.
#pragma once

#include <algorithm>
#include <string_view>

namespace nv::files {

constexpr std::string_view before(std::string_view text, size_t end) {
  return {text.data(), std::min(end, text.size())};
}

constexpr std::string_view from(std::string_view text, size_t begin) {
  text.remove_prefix(std::min(begin, text.size()));
  return text;
}

// With its last slash.
constexpr std::string_view directory_of(std::string_view path) { return before(path, path.rfind('/') + 1); }
constexpr std::string_view base_name_of(std::string_view path) { return from(path, path.rfind('/') + 1); }

}  // namespace nv::files
