// Guarding a store from before format 3, which may have been made with NVTHREADS_PERSIST=heap. A run that
// merely defaults to named memory would ruin such a store by linking in blocks that malloc does not keep.
#pragma once

namespace nv::runtime {

// If the attached store's mode is unknown, ends the program rather than commit a pointer to such a block.
void guard_unknown_mode();

}  // namespace nv::runtime
