// Making and removing mappings within an AddressSpaceChange. Each returns an address, 0 or an error.
#pragma once

#include "process/memory/change.h"

namespace nv::process {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr size_t kAddressSpaceSize = size_t{1} << 47;

// Private anonymous memory like `model`, with mmap's meaning of the address and of the flags that place it.
long map_anonymous(AddressSpaceChange& change, Address address, size_t size, int flags, Mapping model);
long unmap(AddressSpaceChange& change, ByteRange range, Removal removal);

// Enters memory of a layer above in the table, so that changes to its protection or its advice reach every
// thread.
void enter_foreign(AddressSpaceChange& change, ByteRange range, Backing backing);
// Gives a part that has moved into the memfd its file's contents again.
long reload(const Mapping& part);

bool is_persistent(ByteRange range);
// Whether the kernel takes these for the address and the length of a mapping.
bool is_valid_range(Address address, size_t size);

NV_EXTERN bool has_seals;
bool is_sealed(ByteRange range);

// For a caller that has no AddressSpaceChange.
template <class Condition>
bool any_entry(ByteRange range, Condition holds) {
  const AddressSpaceChange change;
  return std::ranges::any_of(mappings.overlapping(range), holds);
}

// Whether the range reaches addresses that the runtime keeps for itself, but nothing that the program was
// given.
bool is_only_reserved(ByteRange range);
// Ends the program if the range reaches into the runtime's own memory.
void refuse_in_runtime_zones(ByteRange range, const char* call);

// The end of the heap, when the runtime wakes.
void note_program_break();
// How far the heap has grown since.
ByteRange grown_break();

}  // namespace nv::process
