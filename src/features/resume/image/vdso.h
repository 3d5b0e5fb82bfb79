// Following the vDSO, which is the kernel's, and so neither the same nor at the same place in the next run.
//
// The C library keeps pointers into the first run's. That place gets a copy of it, whose functions jump to
// ours, which call the real ones and shift the clocks.
#pragma once

#include "os/range.h"

namespace nv::resume {

struct Vdso {
  ByteRange pages;  // With the kernel's data. Empty if there is no vDSO.
  ByteRange image;

  static Vdso find();
};

// Once the runtime is awake, in a job's first run: puts the copy into the memfd, at the vDSO's own offsets.
void copy_vdso();
// The place that the copy takes in later runs.
ByteRange first_vdso();
// In a process that has been resumed, where that place has been mapped.
void follow_vdso(const Vdso& real);
bool is_in_vdso(Address code);

}  // namespace nv::resume
