// The files behind the program's mappings, held so that other threads can map them after the program has
// closed its own descriptor. The latest are held by descriptors, and the rest by handles; see file_handles.h.
// All of this needs an AddressSpaceChange.
#pragma once

#include "process/memory/change.h"

namespace nv::process {

// Returns a number for held_file(), or an error: -EMFILE if descriptors should be given up first.
long hold_file(int descriptor);
// Is closed if the file has only a handle.
const os::File& held_file(int number);
// Makes an inherited mapping of a file one whose file is held. Returns whether the kernel allows that.
bool hold_mapped_file(AddressSpaceChange& change, Address address);
// The same for a mapping that is about to enter the table, as the runtime wakes.
void hold_first_mapping(Mapping& mapping);

// These count the bytes that are mapped of each file.
void note_use_of_file(const Mapping& mapping);
void end_use_of_file(const Mapping& mapping);
void close_unused_files(AddressSpaceChange& change);

// The two steps of giving up descriptors. Between them, every thread must apply the first.
void prepare_to_close_files(AddressSpaceChange& change);
void close_settled_files(AddressSpaceChange& change);

// Whether it is that of the memfd or of a held file.
bool is_held_descriptor(int descriptor);

}  // namespace nv::process
