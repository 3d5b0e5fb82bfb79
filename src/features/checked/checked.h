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
#include "store/extents.h"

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

// place.cpp: what the calling thread's metadata says of an address. It takes no lock, so a signal handler may
// ask.

struct Place {
  // Elsewhere is volatile memory, a segment that is not there, or a domain, whose blocks have no exact sizes.
  enum Kind : uint8_t { kElsewhere, kMetadata, kFree, kLive } kind = kElsewhere;
  store::SegmentId segment = 0;
  ByteRange block;
  ByteRange object;  // In a live block.
};

Place place_of(Address address);

// Adds what the object is called, and which segment it is in. With 0 for `object`, names the segment alone.
void name_object(store::SegmentId segment, Address object, bool on_flusher, os::Text& text);

}  // namespace nv::checked
