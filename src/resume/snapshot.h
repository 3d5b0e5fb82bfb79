// Taking a paused job's snapshot.
#pragma once

#include "resume/pages.h"

namespace nv::resume {

// Begins a new epoch, and logs what has changed. Returns false, having said why, if the job could not be
// resumed from here.
bool take_snapshot(Pages& pages);

// Enters the files that the launcher gave for writing in the epoch's undo log; see cover_output().
void cover_given_outputs();

}  // namespace nv::resume
