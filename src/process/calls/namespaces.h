// unshare and setns, most of which the kernel allows only in a process with one thread.
#pragma once

namespace nv::process {

// Whether the calling thread's children would be born into another PID namespace, which no thread may be.
bool has_children_elsewhere();

}  // namespace nv::process
