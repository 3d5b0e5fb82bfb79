// Formatting for people and for programs.
#pragma once

#include <cstdint>
#include <iostream>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace nv::cli {

// With its quotes. Bytes that are not UTF-8 come out as the characters of the same numbers.
std::string json_string(std::string_view text);
// With control characters escaped.
std::string printable(std::string_view text);
std::string human_size(uint64_t bytes);
std::string hexadecimal(uint64_t number);

// As in "1 block" and "2 blocks".
std::string counted(uint64_t count, const std::string& noun);

// Prints the items, with commas between them, in brackets.
template <class Items, class Print>
void print_json_array(const Items& items, Print print) {
  const char* separator = "";
  std::cout << '[';
  for (const auto& item : items) std::cout << std::exchange(separator, ", "), print(item);
  std::cout << ']';
}
void print_json_strings(std::span<const std::string> items);

// Prints the first few items for people, a line each, and says how many more there are.
template <class Items, class Print>
void print_some(const Items& items, size_t most, Print print) {
  for (size_t i = 0; i < std::min(most, items.size()); ++i)
    std::cout << "  ", print(items[i]), std::cout << '\n';
  if (items.size() > most) std::cout << "  and " << items.size() - most << " more, which --json lists\n";
}

}  // namespace nv::cli
