// The calling thread's area for restartable sequences, which the kernel writes to whenever it is scheduled.
#pragma once

#include "os/pinned.h"
#include "os/range.h"

namespace nv::process {

// Learns what the C library has registered while the runtime slept.
void find_rseq();
// For a new thread, which has yet to register one.
void forget_rseq();
// These leave the area known.
void register_rseq();
void unregister_rseq();
ByteRange rseq_area();

// A clone without CLONE_VM would inherit the area, and the kernel would write to it for two processes. So it
// is unregistered while one of these exists.
class WithoutRseq : os::Pinned {
 public:
  WithoutRseq() { unregister_rseq(); }
  ~WithoutRseq() { register_rseq(); }
};

}  // namespace nv::process
