// Patching system-call sites to jump to the gate, which spares them a trap.
//
// Stubs are shared by all threads. Each patches its own copy of the code.
#pragma once

#include "arch/gate.h"

namespace nv::process {

using arch::Stub;

void enable_patching(bool enabled);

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
