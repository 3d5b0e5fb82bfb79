// Finding the program's nvthreads_options.
#pragma once

namespace nv::runtime {

// Null if it defines none. Ends the program if the definition is of no use.
const char* find_own_options();

}  // namespace nv::runtime
