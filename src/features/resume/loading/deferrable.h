// Which of a job's memory may arrive after the job has begun to run again.
#pragma once

#include "features/resume/image/manifest.h"

namespace nv::resume {

// In each thread, as it pauses.
void note_kernel_area();

// Writes Section::kDeferrable: ascending ranges of whole chunks, which nothing uses before the committer
// runs, and which the kernel uses only in system calls.
void describe_deferrable(const Description& description);

}  // namespace nv::resume
