// What getrusage and times report: the sum over the threads' processes, none of which counts as a child.
#pragma once

#include <sys/resource.h>

#include "process/threads.h"

namespace nv::process {

// Before the runtime, still asleep, starts and reaps processes of its own. They must not count as children.
void note_childrens_usage();
// If it does not wake after all.
void forget_childrens_usage();
// When the runtime wakes.
void adopt_usage();
// Makes the calling thread's faults, switches and the like count. Its CPU time always does.
void publish_usage();

// These two run on the supervisor.
void account_for_reaped_thread(const Thread& thread, const rusage& usage);
void account_for_reaped_child(const rusage& usage);

// `who` is RUSAGE_SELF or RUSAGE_CHILDREN.
rusage usage_of(int who);

}  // namespace nv::process
