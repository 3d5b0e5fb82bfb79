// The ends of domains and views. For the files of this folder. Only the last may hold the table's lock.
#pragma once

#include "features/views/ids.h"

namespace nv::views {

// Takes the domain from every view, and waits until no thread can reach it. With a persistent domain, view 0
// keeps it. Returns 0, -EINVAL if it is not there to take, or -EBUSY.
long withdraw_domain(DomainId domain);
// The same, and then zeroes and frees a volatile one.
long destroy_domain(DomainId domain);

// The last to let go of a view that is closing frees it, with those of its own domains that hold nothing.
void release_view(ViewId view);

// For when no domain is free, since failing to start a thread would break a program that only leaks. Returns
// an orphan whose blocks are now out of its next owner's reach, or kNoDomain. Needs the lock.
DomainId take_over_orphan();

}  // namespace nv::views
