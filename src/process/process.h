// The process layer: runs glibc's threads as cloned processes. It knows nothing of persistence.
//
// It acts as a small kernel beneath the program. Every system call enters the gate, which runs on stacks of
// its own, and signals reach the program's handlers only on the way out. So none of the runtime's frames lies
// under a handler, a longjmp or a cancellation.
//
// Invariants:
//   - Private writable memory at address A is the memfd's bytes at offset A, in every thread's process.
//   - Signal actions, masks and pending sets are virtual. The real ones serve the runtime.
//   - Asleep, the layer does nothing at all, and the program is one ordinary process with one thread.
//
// Code in the gate, in a signal handler or on the runtime's own threads must not use the program's heap,
// stdio or locks, nor make a system call through the C library.
//
// The layers above learn of the program's doings through observer.h and gate/interposer.h. Their own
// code, when the program calls it, enters by a RuntimeScope; see self.h.
#pragma once

#include <sched.h>

#include "process/memory/address_space.h"
#include "process/observer.h"
#include "process/zone_owner.h"

namespace nv::process {

// Call once, before anything else.
void configure(ZoneOwner& owner, bool patch_sites);

// Shares memory, and starts the gate and the supervisor, unless that is done or take_turn is set. It refuses
// by name what it cannot support. Call it from the program's side of the gate.
void wake();

// Starts a thread of the runtime's own in the first process. It sees the shared globals and whatever it maps
// itself, must not touch per-thread state, and is not stopped by WorldStop.
void start_background_thread(void (*run)());
// That thread calls this whenever it is woken, so that it gives up privileges when the program does.
void follow_credentials();
// Keeps that thread and the supervisor on those of these CPUs that they may use.
void place_runtime_threads(cpu_set_t cpus);

// The pid that the program sees.
pid_t program_pid();

// Whether the address lies in the code of the C library or the dynamic loader. Valid after configure().
bool in_c_library(Address address);

// Tells this layer of the C library's syscall(), whose name leads to the interposed one.
void note_syscall_function(const void* function);

// Adds up the counters of all threads, live and gone.
void sum_counters(config::Counters& total);

}  // namespace nv::process
