// The fresh start of a program with nvrecovery.h, in a store that others use too. The store layer empties one
// that is the program's alone.
#pragma once

#include "heap/names.h"

namespace nv::runtime {

// Both are for a store that has just been attached: before its metadata is read, and after.
void learn_owners();
void free_last_runs_blocks();

// Whether the object may be left over from a run of this program that finished before format 3, when blocks
// had no owners. The program must then not find it, and replaces it by asking for its name.
bool is_leftover(const heap::Named& named);

}  // namespace nv::runtime
