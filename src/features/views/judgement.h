// Judging what the calling thread does to a domain. For the files of this folder.
#pragma once

#include "os/range.h"

namespace nv::views {

// From now on, judges each fault. An audit allows what would be denied, and has its site shared.
void guard_domains();
// Whether the kernel, or a thread of the C library's, may use the range for this thread.
bool may_pass_on(ByteRange range, bool is_written);

}  // namespace nv::views
