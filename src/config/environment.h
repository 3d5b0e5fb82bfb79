// Taking variables out of the program's environment.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "os/text.h"

namespace nv::config {

// Before main. The program may have an unsetenv of its own, as bash does, which is not ready yet.
inline void remove_variables(std::initializer_list<std::string_view> names) {
  char** kept = environ;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    std::string_view rest = *entry;
    char* text = std::exchange(*entry, nullptr);
    if (std::ranges::count(names, os::take_until(rest, '=')) == 0) *kept++ = text;
  }
}

}  // namespace nv::config
