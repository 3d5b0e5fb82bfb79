// Taking a paused job's snapshot.
#pragma once

#include "features/resume/image/pages.h"

namespace nv::resume {

// Begins a new epoch, and logs what has changed. Returns false, having said why, if the job could not be
// resumed from here.
bool take_snapshot(Pages& pages);

// Begins the history of each file that the manifest has as open for writing; see cover_output().
void cover_outputs();

}  // namespace nv::resume
