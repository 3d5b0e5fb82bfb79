// Naming the program's globals, without the C library.
#pragma once

#include <link.h>

#include "os/range.h"
#include "os/text.h"

namespace nv::os {

// Appends "name" or "name + offset", if the executable's symbols have a variable at the address.
bool describe_global(Address address, Text& text);

// A variable that the object's file lists, be it hidden. Empty if there is none, or the file is stripped.
ByteRange find_variable(const link_map& object, std::string_view name);

}  // namespace nv::os
