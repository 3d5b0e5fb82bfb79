// Naming the program's globals and functions, without the C library.
#pragma once

#include <link.h>

#include <optional>

#include "os/range.h"
#include "os/text.h"

namespace nv::os {

// Appends "name" or "name + offset", if the executable's symbols have a variable at the address.
bool describe_global(Address address, Text& text);

struct CodePlace {
  std::optional<const char*> object{};  // Nothing for code that was generated, or has been unloaded.
  Address address;                      // As the object's file has it, if there is one.
  Text function{};
  std::optional<size_t> offset{};  // In the function. Nothing if no symbol names one.
};
CodePlace locate_code(Address address);

// A variable that the object's file lists, be it hidden. Empty if there is none, or the file is stripped.
ByteRange find_variable(const link_map& object, std::string_view name);

}  // namespace nv::os
