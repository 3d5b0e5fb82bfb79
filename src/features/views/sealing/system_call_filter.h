// The seccomp filter of a sealed thread.
#pragma once

namespace nv::views {

// From now on, every call that is not known to be harmless fails with EPERM. So do those on the store's
// descriptors, and those that would change a domain's mappings. Returns 0 or an error.
long filter_system_calls(bool may_open);

}  // namespace nv::views
