// Formatting for people and for programs.
#pragma once

#include <cstdint>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "os/json.h"

namespace nv::cli {

// With control characters and bytes that are not UTF-8 escaped. The second adds quotes, and escapes those
// too.
std::string printable(std::string_view text);
std::string quoted(std::string_view text);
std::string human_size(uint64_t bytes);
std::string hexadecimal(uint64_t number);

// As in "1 block" and "2 blocks".
std::string counted(uint64_t count, const std::string& noun);

// Of a time of the real-time clock, in nanoseconds. 0 stands for none.
double seconds_since(uint64_t time);

struct NamedObject;
void describe(const NamedObject& object, os::Json& json);
void print_objects(const std::vector<NamedObject>& objects, size_t most);

// Prints the first few items for people, a line each, and says how many more there are.
template <class Items, class Print>
void print_some(const Items& items, size_t most, Print print) {
  for (size_t i = 0; i < std::min(most, items.size()); ++i) {
    std::cout << "  ";
    print(items[i]);
    std::cout << '\n';
  }
  if (items.size() > most) std::cout << "  and " << items.size() - most << " more, which --json lists\n";
}

}  // namespace nv::cli
