// Naming another thread. The kernel allows that only within one process, so the thread is asked to do it.
#pragma once

#include <sys/types.h>

#include <cstddef>

namespace nv::process {

constexpr size_t kNameSize = 16;

// Returns false if there is no such thread.
bool name_thread(pid_t id, const char* name);
// In the handler of a poke.
void take_requested_name();
// In a forked child.
void reset_names();

}  // namespace nv::process
