// What the environment says about which job a run is.
//
// Any variable may be what tells two tasks apart, but much of the environment changes from one login or node
// to the next. So all count but those that are known to describe such surroundings.
#pragma once

#include "os/memory.h"
#include "os/text.h"

namespace nv::resume {

// The variables by which schedulers and launchers number tasks, with their values.
os::Text describe_task();

// Adds a line for each variable that counts: a checksum of its value, a space and its name.
void describe_variables(os::Array<char>& lines);
// The name of one that makes this run another task than the one with those lines, or an empty text. One that
// only one of the two has must be named by the program, an argument, or a file that is an argument.
os::Text find_other_variable(std::string_view lines);

}  // namespace nv::resume
