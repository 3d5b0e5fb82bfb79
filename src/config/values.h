// Reading the values of settings. Each parser returns false for a bad one.
#pragma once

#include <algorithm>

#include "config/settings.h"

namespace nv::config {

using Value = std::string_view;

using os::trimmed;

// Ignores letter case, and the difference between '-' and '_'.
bool same(Value a, Value b);

// `choices` lists the names in the order of the enumerators.
template <class T>
bool parse_choice(std::string_view value, std::initializer_list<std::string_view> choices, T& result) {
  const auto* found =
      std::ranges::find_if(choices, [&](auto choice) { return same(trimmed(value), choice); });
  if (found == choices.end()) return false;
  result = static_cast<T>(found - choices.begin());
  return true;
}

bool parse_switch(Value value, bool& result);
bool parse_seconds(Value value, Duration& result);
bool parse_count(Value value, uint64_t most, uint64_t& result);
bool parse_size(Value value, size_t& result);
bool parse_path(Value value, os::Text& result);

}  // namespace nv::config
