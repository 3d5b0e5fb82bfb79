// Allocation sites: where in the program a block was allocated, and so which domain it goes into. A thread's
// start function is the site of its stack. For the files of this folder.
#pragma once

#include <string_view>

#include "views/ids.h"

namespace nv::views {

// Learns where strdup and operator new keep their own return addresses while they call malloc.
void find_wrappers();
// The caller of malloc, or of those.
Address site_of(const Address* return_slot);

// For the calling thread. kNoDomain if the site is to be shared. In an audit, each view has a domain for each
// site, so that a fault names the site.
DomainId domain_for(Address site);
// In a new thread.
void forget_sites();

// In an audit: lets the thread's view use the domain from now on, and has its site shared.
void allow_crossing(DomainId domain, std::string_view action, Address address);

}  // namespace nv::views
