// Allocation sites: where in the program a block was allocated, and so which domain it goes into. A thread's
// start function is the site of its stack. For the files of this folder.
#pragma once

#include <string_view>

#include "features/views/access.h"
#include "os/text.h"

namespace nv::views {

// Learns where strdup and operator new keep their own return addresses while they call malloc.
void find_wrappers();

struct Wrapper {
  Address call;   // Where malloc returns to.
  size_t height;  // How many words above that on the stack its own return address lies.
};

struct KnownSite {
  Address site : 48;
  Address domain : 16;  // kMainDomain stands for the view's private domain.
};

struct Wrappers {
  std::array<Wrapper, 3> found;
  Wrapper* in_probe;
  const Address* probe_frame;
};
NV_EXTERN Wrappers wrappers;

using KnownSites = std::array<KnownSite, 512>;
NV_EXTERN KnownSites known_sites;  // For each thread.

void measure_wrapper(const Address* return_slot);
DomainId look_up_site(Address site);

// The caller of malloc, or of a wrapper.
inline Address site_of(const Address* return_slot) {
  if (wrappers.in_probe != nullptr) [[unlikely]] {
    measure_wrapper(return_slot);
  }
  for (const Wrapper& wrapper : wrappers.found) {
    if (wrapper.call == *return_slot) return return_slot[wrapper.height];
  }
  return *return_slot;
}

// For the calling thread. kNoDomain if the site is to be shared. In an audit, each view has a domain for each
// site, so that a fault names the site.
inline DomainId domain_for(Address site) {
  KnownSite& known = known_sites[(site ^ site >> 9) % known_sites.size()];
  if (known.site != site) [[unlikely]] {
    known = {site, look_up_site(site)};
  }
  return known.domain == kMainDomain ? tables.views[own_view].home : static_cast<DomainId>(known.domain);
}

// In an audit: lets the thread's view use the domain from now on, and has its site shared.
void allow_crossing(DomainId domain, std::string_view action, Address address);

// policy.cpp: the policy file, of the allocation sites whose blocks all threads share.
//
// A line is MODULE@BUILD+0xOFFSET. The build id keeps a policy from sharing the wrong sites of another build.

// Ends the program, with the reason, if the file is unusable. An audit creates one that it was given.
void read_policy(const os::Text& path, bool is_audit);

bool is_shared_site(Address site);
// Adds it to the file at once, so that a killed audit loses nothing. Returns false if it was there.
bool share_site(Address site);

os::Text name_of_site(Address site);

}  // namespace nv::views
