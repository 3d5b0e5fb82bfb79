// Resuming a job: the half that runs in the new process's library, and the half that runs in the job's own.
#pragma once

#include "features/resume/identity/library_copy.h"
#include "features/resume/image/handover.h"
#include "features/resume/image/pages.h"

namespace nv::resume {

// `job` describes this run.
[[noreturn]] void restore(Pages& pages, LibraryFile& stored);

[[noreturn]] void arrive(Handover& handover);

// Has the job's system calls watched.
void watch_calls();

}  // namespace nv::resume
