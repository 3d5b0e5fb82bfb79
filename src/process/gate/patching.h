// Patching system-call sites to jump to the gate, which spares them a trap.
//
// Stubs are shared by all threads. Each patches its own copy of the code.
#pragma once

#include <span>

#include "arch/gate.h"
#include "os/range.h"

namespace nv::process {

using arch::Stub;

void enable_patching(bool enabled);
bool is_patching_enabled();

// For code that is_private_code() knows. Returns false if it may not be made writable.
bool overwrite_code(Address address, std::span<const uint8_t> bytes);
// Whether the patch of one of the thread's system calls reads any of these bytes.
bool is_in_call_patch(ByteRange range);

// Counts a trap at the syscall instruction, and patches a site that has had a few. Returns its stub if it has
// one.
const Stub* note_trap(Address site, long number);

// The stub whose code holds this address, if any.
const Stub* stub_containing(Address address);

// The stub of a site whose patch covers an instruction that began at this address, where a fault has come.
const Stub* stub_covering(Address fault);

// For a forked child: restores the code.
void undo_patches();

}  // namespace nv::process
