// The checked layer: the runtime of programs that are built with the flags of nvthreads-checked.pc.
//
// Invariants:
//   - Only the allocator's metadata, as the accessing thread sees them, can condemn an access.
//   - All that this layer keeps is volatile, so it has nothing to recover, and does not care who has had the
//     store meanwhile.
//
// It does nothing in any other program. The functions here are for the program's side of the gate.
#pragma once

#include "os/range.h"
#include "os/state.h"

namespace nv::checked {

NV_EXTERN bool started;

// Call it before the first allocation, and before the runtime wakes.
void start(bool has_later_runs);
// After heap::recover().
void adopt_stored_heap();

// A function's frame pointer, from which a backtrace starts at its caller.
struct Frame {
  Address frame_pointer;
  Address return_address;
};

struct Access {
  ByteRange range;
  size_t whole_size;
  bool writes;
};

// These end the program with a report, or return.
void check(const Access& access, const Frame& frame);
void check_free(Address object, Address caller, const Frame& frame);

}  // namespace nv::checked
