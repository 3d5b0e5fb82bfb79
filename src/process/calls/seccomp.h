// seccomp filters. The kernel applies one to all the threads of one process at most, so each thread's process
// installs for itself those that are meant for the whole program.
#pragma once

namespace nv::process {

// Installs the filters that the calling thread lacks.
void follow_filters();
// Whether the calling thread has a filter that the supervisor lacks.
bool has_own_filter();
// Whether it has any that the program has installed since the runtime woke.
bool has_filter();
// Whether the supervisor has one of those.
bool has_filter_everywhere();
// For one that the runtime has installed itself.
void note_own_filter();

}  // namespace nv::process
