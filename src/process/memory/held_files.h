// The files behind the program's mappings, held open so that other threads can map them after the program has
// closed its own descriptor. All of this needs an AddressSpaceChange.
#pragma once

#include "os/file.h"

namespace nv::process {

// Returns a number for held_file(), or an error: -EMFILE if too many are held.
long hold_file(int descriptor);
// Is closed if the file has been let go.
const os::File& held_file(int number);

// Lets go of the files that no mapping uses. With `all`, also of those that every thread has mapped.
void release_held_files(bool all);
void forget_held_files();
// Whether it is that of the memfd or of a held file.
bool is_held_descriptor(int descriptor);

}  // namespace nv::process
