// Which job a run is, and which store that job has.
#pragma once

#include "resume/job.h"

namespace nv::resume {

// Fills in `job.identity`, once the root and the gifts are known.
void identify_job();
// Refuses to go on unless this run is that job.
void check_identity(const Identity& saved);

// The store of a job that has been given none: the one that it has already, or else the first name that no
// other job has. It stays the job's until the store is removed.
os::Text choose_store();
// Marks the store as this job's, whoever chose it. Returns whether that has changed the label.
bool label_store();
os::Text label_path();

}  // namespace nv::resume
