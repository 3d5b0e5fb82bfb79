// Resuming a job: the half that runs in the new process's library, and the half that runs in the job's own.
#pragma once

#include "resume/handover.h"
#include "resume/library_copy.h"
#include "resume/pages.h"

namespace nv::resume {

// `job` describes this run.
[[noreturn]] void restore(Pages& pages, LibraryFile& stored);

[[noreturn]] void arrive(Handover& handover);

// Has the job's system calls watched.
void watch_calls();

}  // namespace nv::resume
