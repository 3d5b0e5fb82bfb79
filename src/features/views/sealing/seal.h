// Having the kernel hold a thread to its view. For the files of this folder.
#pragma once

namespace nv::views {

// By a manager, before any thread seals itself. Returns 0, or -ENOTSUP with a message.
long prepare_to_seal();

// By each thread of a sealed view, once it has applied its privileges. The threads that it starts inherit
// all.
void seal_thread();
bool is_thread_sealed();

}  // namespace nv::views
