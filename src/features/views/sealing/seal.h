// Having the kernel hold a thread to its view. For the files of this folder.
#pragma once

#include <initializer_list>
#include <string_view>

namespace nv::views {

// By a manager, before any thread seals itself. Returns 0, or -ENOTSUP with a message.
long prepare_to_seal();

// By each thread of a sealed view, once it has applied its privileges. The threads that it starts inherit
// all.
void seal_thread();
bool is_thread_sealed();

// Two steps of sealing. The first uses Landlock, which also keeps the thread from other processes' memory and
// descriptors, and returns false without it. The paths are absolute and without links; an empty one is
// ignored.
bool keep_from_files(std::initializer_list<std::string_view> directories);
// From now on, every call that is not known to be harmless fails with EPERM. So do those on the store's
// descriptors, and those that would change a domain's mappings. Returns 0 or an error.
long filter_system_calls(bool may_open);

}  // namespace nv::views
