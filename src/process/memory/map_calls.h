// Making and removing mappings within an AddressSpaceChange. Each returns an address, 0 or an error.
#pragma once

#include "process/memory/change.h"

namespace nv::process {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;

// Private anonymous memory, with mmap's meaning of the address and the flags.
long map_anonymous(AddressSpaceChange& change, Address address, size_t size, int protection, int flags);
long unmap(AddressSpaceChange& change, ByteRange range, Removal removal);

// Ends the program if the range reaches into the runtime's own memory.
void refuse_in_runtime_zones(ByteRange range, const char* call);

// The end of the heap, when the runtime wakes.
void note_program_break();
// How far the heap has grown since.
ByteRange grown_break();

}  // namespace nv::process
