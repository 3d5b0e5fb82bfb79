#include "features/views/sites.h"

#include <dlfcn.h>

#include <cstdlib>

#include "features/views/allocation.h"
#include "os/loading/loader.h"
#include "process/process.h"

namespace nv::views {

NV_SHARED_STATE(Wrappers, wrappers, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_THREAD_STATE(KnownSites, known_sites, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

// Each of them takes these two arguments well: a size of 1 or a string, and a length.
[[gnu::noinline]] void* call_wrapper(void* function, Address argument) {
  wrappers.probe_frame = static_cast<const Address*>(__builtin_frame_address(0));
  void* block = reinterpret_cast<void* (*)(Address, size_t)>(function)(argument, 1);
  wrappers.in_probe = nullptr;
  return block;
}

DomainId audit_domain_for(Address site) {
  DomainId domain = 1;
  {
    const os::Locked locked(tables.lock);
    const auto is_it = [&](DomainId each) {
      return applied.held[each] != 0 && is_own_domain(each, own_view) && tables.domains[each].site == site;
    };
    while (domain < kFirstPersistent && !is_it(domain)) ++domain;
    if (domain == kFirstPersistent) domain = add_implicit_domain(own_view, site);
  }
  follow();
  if (domain == kNoDomain && share_site(site))
    os::warn("audit: no domain is left to watch ", name_of_site(site), ", so it is taken to be shared");
  return domain;
}

}  // namespace

void measure_wrapper(const Address* return_slot) {
  const ByteRange prober = ByteRange::sized(address_of(&call_wrapper), 128);
  for (const Address* slot = wrappers.probe_frame - 1; slot > return_slot; --slot) {
    if (prober.contains(*slot))
      return void(*wrappers.in_probe = {*return_slot, static_cast<size_t>(slot - return_slot)});
  }
}

void find_wrappers() {
  const std::pair<const char*, Address> probes[] = {
      {"strdup", address_of("")}, {"strndup", address_of("")}, {"_Znwm", 1}};
  const os::ErrorsAside aside;
  const auto release = reinterpret_cast<decltype(&std::free)>(dlsym(RTLD_DEFAULT, "free"));
  heap::MallocZone* const zone_before = std::exchange(heap::current_zone, &malloc_zone());
  for (size_t index = 0; index < wrappers.found.size(); ++index) {
    void* function = dlsym(RTLD_NEXT, probes[index].first);
    if (function == nullptr) continue;
    wrappers.in_probe = &wrappers.found[index];
    release(call_wrapper(function, probes[index].second));
  }
  heap::current_zone = zone_before;
}

DomainId look_up_site(Address site) {
  if (process::in_c_library(site)) return kNoDomain;
  DomainId domain = kMainDomain;
  if (options.mode == Mode::kOff) return domain;
  process::in_runtime([&] {
    domain = is_shared_site(site)           ? kNoDomain
             : options.mode == Mode::kAudit ? audit_domain_for(site)
                                            : kMainDomain;
  });
  return domain;
}

void allow_crossing(DomainId domain, std::string_view action, Address address) {
  take_privileges(domain, kOwnership);
  const Address site = tables.domains[domain].site;
  if (site == 0 || !share_site(site)) return;
  os::warn("audit: thread ", process::self.thread->pid.load(), " in view ", own_view,
           " would be denied: ", action, " ", os::Hex{address}, ", which view ", tables.domains[domain].owner,
           " allocated at ", name_of_site(site));
}

}  // namespace nv::views
