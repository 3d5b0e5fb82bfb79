// exec, which must replace the first process whichever thread calls it.
#pragma once

namespace nv::process {

// The calling thread has confined itself with a seccomp filter that the supervisor lacks.
void note_seccomp_filter();
void reset_exec();

}  // namespace nv::process
