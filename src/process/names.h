// Naming another thread, which is an errand for it; see errands.h.
#pragma once

#include <sys/types.h>

#include <cstddef>

namespace nv::process {

constexpr size_t kNameSize = 16;

// Returns false if there is no such thread.
bool name_thread(pid_t id, const char* name);

}  // namespace nv::process
