// Keeping the process of a thread that has exited, for the next thread. That spares a clone, and the page
// faults of a new address space.
//
// A process is reused only while the program cannot tell. So the first call that changes something which a
// new thread would inherit from its creator ends all parking, and a thread that has asked for its id is not
// parked.
#pragma once

#include <sys/resource.h>

#include "process/gate/call.h"
#include "process/threads.h"

namespace nv::process {

// All that a parked process needs in order to return from the creator's clone.
struct Assignment {
  std::array<long, 6> arguments;
  arch::CopiedRegisters registers;
};

// Whether a thread that starts with this call can be parked later, or can be given a parked process.
bool is_ordinary_thread(const Call& clone);

// For an exiting thread: reserves a place to park in, if there is one.
bool prepare_to_park();
// Once its life says that it is parked. Returns null if it is to exit instead.
const Assignment* await_assignment();

// A live slot that counts as blocked, or null. It must then be assigned.
Thread* claim_parked();
void assign(Thread& thread, const Call& clone);

// Returns whether it was parked, and is now on its way out.
bool dismiss(Thread& thread);
void stop_parking();

// What the earlier threads of this one's process have used, and which its clocks must not count.
const rusage& earlier_usage(const Thread& thread);
void forget_earlier_usage();

}  // namespace nv::process
