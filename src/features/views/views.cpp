// What a manager can do to views, domains and privileges.
#include "features/views/views.h"

#include "features/views/access.h"
#include "features/views/allocation.h"
#include "features/views/persistent.h"
#include "features/views/sealing/seal.h"
#include "features/views/tables.h"
#include "process/self.h"

namespace nv::views {
namespace {

// Does the work with the table's lock, and then waits for the threads that it has affected.
template <class Work>
long manage(Work work) {
  if (!is_manager()) return -EPERM;
  tables.lock.lock();
  const long result = work();
  tables.lock.unlock();
  spread_changes();
  return result;
}

bool is_other_view(long view) { return view != kMainView && is_open_view(view); }

}  // namespace

bool is_manager() {
  return own_view == kMainView ? process::self.index == process::kMainThread
                               : tables.views[own_view].is_delegated;
}

long set_global_access(bool allowed) {
  // With automatic views, domain 0 is the main thread's private heap.
  const long result = manage([&] {
    tables.allows_global = allowed && options.mode == Mode::kOff;
    return 0;
  });
  choose_route();
  return result;
}

long create_view() {
  return manage([] { return add_view(View::kOpen); });
}

long kill_view(long id) {
  const long result = manage([&]() -> long {
    if (!is_other_view(id) || tables.views[id].is_automatic) return -EINVAL;
    View& view = tables.views[id];
    if (view.is_sealed && view.holders != 0) return -EBUSY;
    for (DomainId domain = 0; domain < kMaxDomains; ++domain) {
      if (!is_own_domain(domain, id)) set_privileges(id, domain, 0);
    }
    view.state = View::kClosing;
    view.is_delegated = false;
    ++view.holders;
    return 0;
  });
  if (result == 0) release_view(id);
  return result;
}

long delegate(long view, bool allowed) {
  return manage([&]() -> long {
    if (!is_other_view(view)) return -EINVAL;
    if (tables.views[view].is_sealed) return -EPERM;
    tables.views[view].is_delegated = allowed;
    return 0;
  });
}

long enter(long view) {
  if (own_view != kMainView) return -EPERM;
  {
    const os::Locked locked(tables.lock);
    if (!is_other_view(view) || tables.views[view].is_automatic) return -EINVAL;
    if (tables.views[view].segment != 0 && tables.views[view].segment != current_segment()) return -EXDEV;
    if (!give_home(view)) return -ENOMEM;
    ++tables.views[view].holders;
  }
  leave_route();
  tables.members[process::self.index].changes_seen = 0;
  tables.members[process::self.index].view = own_view = view;
  forget_view(true);
  spread_changes();
  choose_route();
  return 0;
}

long seal(long view) {
  const auto obstacle = [&]() -> long {
    if (!is_other_view(view) || tables.views[view].is_delegated || tables.views[view].is_automatic)
      return -EINVAL;
    // An audit lets every thread reach everything.
    return options.mode == Mode::kAudit ? -ENOTSUP : give_home(view) ? 0 : -ENOMEM;
  };
  if (const long result = manage(obstacle); result != 0) return result;
  const os::Locked locked(persistent_lock);
  if (const long result = prepare_to_seal(); result != 0) return result;
  return manage([&] {
    const long result = obstacle();
    if (result == 0 && !tables.views[view].is_sealed.exchange(true)) note_change(view);
    return result;
  });
}

long create_domain() {
  return manage([] { return add_domain(Domain::kExplicit); });
}

long kill_domain(long domain) {
  if (!is_manager()) return -EPERM;
  if (!is_live_domain(domain) || tables.domains[domain].kind != Domain::kExplicit) return -EINVAL;
  return domain < kFirstPersistent ? destroy_domain(domain) : destroy_persistent_domain(domain);
}

long private_domain() {
  const DomainId home = tables.views[own_view].home;
  return home != kNoDomain ? home : -ENOTSUP;
}

long change_privileges(long domain, long view, Privileges keep, Privileges add) {
  return manage([&]() -> long {
    if (!is_live_domain(domain) || !is_open_view(view)) return -EINVAL;
    // Programs for the original library give it privileges, which it has already. It cannot lose any.
    if (view == kMainView) return (keep | add) == kEverything ? keep | add : -EINVAL;
    if (tables.views[view].is_sealed) return -EPERM;
    const Privileges wanted = (tables.privileges[view][domain] & keep) | add;
    if (wanted != 0 && (wanted & kJoined) == 0) return -EINVAL;
    // Its threads could not even take the signal.
    if (is_own_domain(domain, view) && (wanted & kOwnership) != kOwnership) return -EINVAL;
    set_privileges(view, domain, wanted);
    return wanted;
  });
}

long privileges_of(long domain, long view) {
  if (!is_live_domain(domain) || !is_open_view(view)) return -EINVAL;
  return view == kMainView ? kEverything : tables.privileges[view][domain];
}

}  // namespace nv::views
