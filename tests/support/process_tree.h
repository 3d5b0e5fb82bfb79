// Processes as the kernel shows them in /proc.
#pragma once

#include <sys/types.h>

#include <vector>

namespace nvtest {

// The processes whose parent is `parent`, apart from the runtime's own. Kernel threads of one process are not
// listed, and neither are processes that have ended and wait to be reaped.
std::vector<pid_t> workers_of(pid_t parent);
std::vector<pid_t> descendants_of(pid_t ancestor);

// Returns false if the process is gone. Throws unless pid > 0: the other values reach whole groups.
bool send_signal(pid_t pid, int signal);

// Returns once there are none left. `ancestor` must be a subreaper, or orphans would escape.
void kill_descendants_of(pid_t ancestor);

}  // namespace nvtest
