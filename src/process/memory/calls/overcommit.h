// The kernel's rules for refusing memory. It applies them to private mappings only, and charges a memfd for
// each page as that is touched, when it can refuse only with SIGBUS. So the runtime asks on the program's
// behalf.
#pragma once

#include "process/memory/mapping.h"

namespace nv::process {

bool is_overcommit_strict();
// When the runtime wakes.
void read_overcommit_rule();

// Whether the kernel would let the program have that much more private writable memory, with mmap's flags.
bool may_promise(size_t size, int flags);

// Whether ulimit -v leaves that much, and enough besides for every thread's process to follow.
bool has_addresses_for(size_t size);

// Whether the runtime can have its own stacks and arrays.
bool has_memory_to_wake();

// These count what the program has been promised, and need an AddressSpaceChange.
bool is_promised(const Mapping& mapping);
void note_promise(const Mapping& mapping);
void end_promise(const Mapping& mapping);

}  // namespace nv::process
