// Taking a paused job's snapshot (snapshot.cpp), and resuming from it (restore.cpp).
#pragma once

#include "features/resume/identity/library_copy.h"
#include "features/resume/image/handover.h"
#include "features/resume/image/pages.h"

namespace nv::resume {

// Begins a new epoch, and copies what has changed. Returns false, having said why, if the job could not be
// resumed from here.
bool take_snapshot(Pages& pages);

// Begins the history of each file that the manifest has as open for writing; see cover_output().
void cover_outputs();

// The half of a resume that runs in the new process's library, where `job` describes this run, and the half
// that runs in the job's own.
[[noreturn]] void restore(Pages& pages, LibraryFile& stored);

[[noreturn]] void arrive(Handover& handover);

// Has the job's system calls watched.
void watch_calls();

}  // namespace nv::resume
