// Signalling one thread of another program that runs under the library.
#pragma once

#include <sys/types.h>

namespace nv::process {

// Whether that is the id of one of that program's workers. tgkill must name such a thread's own process.
bool is_worker_of(pid_t program, pid_t thread);

}  // namespace nv::process
