// The gate: every system call of the program's comes here, by a trap or from a patched site.
#pragma once

#include <csignal>

#include "process/gate/call.h"

namespace nv::process {

// Finds the C library's code. Call it once, early.
void locate_libraries();

// Starts dispatch for the calling thread. Returns 0 or an error.
long open_gate();

// For the handler of a SIGSYS from dispatch. The context then holds the call's outcome.
void serve_trap(ucontext_t& context);

// Where a signal found the thread.
enum class Place : uint8_t { kProgram, kRuntime };
// Completes the context of a thread that was leaving the gate, and cuts short a call that it was sleeping in.
Place locate_interruption(ucontext_t& context);

// Handles the faults that the gate causes on purpose. Returns whether this was one.
bool serve_gate_fault(ucontext_t& context);

// Carries on with a call that the fast path has made once.
long finish_passing(Call& call, long result);

}  // namespace nv::process
