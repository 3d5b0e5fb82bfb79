// Finding out, before the runtime wakes, whether it would run out of something half-way.
#pragma once

#include <cstddef>

namespace nv::process {

// What a layer above needs besides.
struct Needs {
  size_t addresses = 0;
  size_t descriptors = 0;
  size_t threads = 0;
};

// The limit that is in the way of waking and starting one thread, in words for the user, or null.
const char* find_shortage(const Needs& needs);

// Ends a program that runs under it. Valgrind cannot start the trial processes, and the gate would trap its
// own system calls.
void refuse_valgrind();

}  // namespace nv::process
