// The ends of domains and views. For the files of this folder. None of these may hold the table's lock.
#pragma once

#include "views/ids.h"

namespace nv::views {

// Takes the domain from every view, and waits until no thread can reach it. With a persistent domain, view 0
// keeps it. Returns 0, -EINVAL if it is not there to take, or -EBUSY.
long withdraw_domain(DomainId domain);
// The same, and then zeroes and frees a volatile one.
long destroy_domain(DomainId domain);

// The last to let go of a view that is closing frees it, with those of its own domains that hold nothing.
void release_view(ViewId view);

}  // namespace nv::views
