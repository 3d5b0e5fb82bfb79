// What the layers above must tell this one of the C library.
#pragma once

namespace nv::process {

// Its syscall(), whose name leads to the interposed one.
void note_syscall_function(const void* function);

}  // namespace nv::process
