// Which job a run is.
#pragma once

#include "features/resume/job.h"

namespace nv::resume {

// Fills in `job.identity`, once the root and the inherited are known.
void identify_job();
// Refuses to go on unless this run is that job.
void check_identity(const Identity& saved);

}  // namespace nv::resume
