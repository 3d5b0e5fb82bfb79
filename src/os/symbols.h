// Naming the program's globals, without the C library.
#pragma once

#include "os/range.h"
#include "os/text.h"

namespace nv::os {

// Appends "name" or "name + offset", if the executable's symbols have a variable at the address.
bool describe_global(Address address, Text& text);

}  // namespace nv::os
