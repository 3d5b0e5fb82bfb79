// Mapping a file again without a descriptor.
//
// A handle is one page of a file, mapped in every thread. mremap can duplicate it and grow the duplicate,
// which gives a mapping of any later part of the file. That needs no privilege, and works for a file that has
// been deleted.
#pragma once

#include "process/memory/mapping.h"

namespace nv::process {

constexpr size_t kMaxHandles = 1 << 16;
// The gaps keep the kernel from merging neighbours.
constexpr ByteRange kHandleZone = ByteRange::sized(84 * kTiB, kMaxHandles * 2 * kPageSize);

constexpr Address handle_of(int number) { return kHandleZone.begin + number * 2 * kPageSize; }

// Each of these returns an address or an error.

// In the calling process. The page loses its lock.
long make_handle(Address page, Address handle);
// `source` is the handle's number, and `offset` counts from its page.
long map_from_handle(const Mapping& mapping);

// A readable private mapping of what a mapping that has moved into the memfd had at first. The caller gives
// it to os::unmap_private().
long map_original(const Mapping& moved);

}  // namespace nv::process
