// The checked build: the runtime of programs that are built with the flags of nvthreads-checked.pc.
//
// Invariants:
//   - Only the allocator's metadata, as the accessing thread sees it, can condemn an access.
//   - All that this feature keeps is volatile, so it has nothing to recover, and does not care who has had
//   the
//     store meanwhile.
//
// It does nothing in any other program. The functions here are for the program's side of the gate.
#pragma once

#include "os/range.h"
#include "os/state.h"
#include "os/text.h"

namespace nv::checked {

// Whether the program is a checked build.
NV_EXTERN bool is_used;

// The parts that feature.cpp starts, besides the shadow.
void start_quarantine();
void watch_for_dangling_pointers();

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
// As the block is freed: it has no record unless check_free() has just seen it.
void confirm_free(Address block);

// The first line of any report.
os::Text headline(std::string_view level, std::string_view kind, Address address);

}  // namespace nv::checked
