// Turning one process's private memory into the threads' shared memory.
#pragma once

namespace nv::process {

// Moves all private writable memory into the memfd, the stack included, so it must run on another stack.
void share_memory();

// Keeps a core dump from reading, and so allocating, the memfd's holes.
void exclude_holes_from_core();

}  // namespace nv::process
