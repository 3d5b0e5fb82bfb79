// Whom a call is meant for.
#pragma once

#include <sys/types.h>

namespace nv::process {

// The descriptor is a pidfd, or a process's directory under /proc. Returns 0 if it is neither.
pid_t pid_behind(int descriptor);
// Whether that is the id of a worker of another program that runs under the library. tgkill must name such a
// thread's own process.
bool is_worker_of(pid_t program, pid_t thread);

}  // namespace nv::process
