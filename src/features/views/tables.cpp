#include "features/views/tables.h"

#include "process/safepoint.h"

namespace nv::views {

// What a fork does to them follows from what the child is given; see install_fork_copy().
NV_SHARED_STATE(Tables, tables, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

// The program's own domains count up, as in the original library, and the others down.
DomainId first_of_kind(Domain::Kind kind, bool from_top) {
  for (DomainId step = 1; step < kFirstPersistent; ++step) {
    const auto domain = static_cast<DomainId>(from_top ? kFirstPersistent - step : step);
    if (tables.domains[domain].kind.load(std::memory_order_relaxed) == kind) return domain;
  }
  return kNoDomain;
}

}  // namespace

std::span<View> used_views() { return {tables.views.data(), tables.views_used}; }

void note_change(ViewId view) {
  // A thread that enters the view later applies all of it.
  if (tables.views[view].holders == 0) return;
  tables.views[view].changed_at = tables.changes + 1;
  ++tables.changes;
  ++process::world_changes;
}

void note_new_protection(DomainId domain) {
  tables.domains[domain].protected_at = tables.protection_changes + 1;
  ++tables.protection_changes;
}

void set_privileges(ViewId view, DomainId domain, Privileges privileges) {
  if (tables.privileges[view][domain] == privileges) return;
  tables.privileges[view][domain] = privileges;
  note_change(view);
}

long add_view(View::State state) {
  const auto* found =
      std::ranges::find_if(tables.views, [](const View& view) { return view.state == View::kFree; });
  if (found == tables.views.end()) return -ENOMEM;
  const auto id = static_cast<ViewId>(found - tables.views.begin());
  View& view = tables.views[id];
  view.is_automatic = state == View::kClosing;
  view.is_sealed = view.is_delegated = false;
  view.home = kNoDomain;
  view.segment = 0;
  view.stack_bytes = 0;
  view.state = state;
  tables.views_used = std::max<size_t>(tables.views_used, id + 1);
  if (tables.allows_global) tables.privileges[id][kMainDomain] = kEverything;
  return id;
}

long add_domain(Domain::Kind kind) {
  const DomainId domain = first_of_kind(Domain::kFree, kind != Domain::kExplicit);
  if (domain == kNoDomain) return -ENOMEM;
  tables.domains[domain].kind = kind;
  tables.domains[domain].site = 0;
  tables.domains[domain].holds_code = false;
  set_privileges(kMainView, domain, kOwnership);
  return domain;
}

DomainId add_implicit_domain(ViewId view, Address site) {
  const long added = add_domain(Domain::kImplicit);
  const DomainId domain = added > 0   ? static_cast<DomainId>(added)
                          : site == 0 ? take_over_orphan()
                                      : kNoDomain;
  if (domain == kNoDomain) return domain;
  tables.domains[domain].owner = view;
  tables.domains[domain].site = site;
  set_privileges(view, domain, kOwnership);
  return domain;
}

bool give_home(ViewId view) {
  DomainId& home = tables.views[view].home;
  if (home == kNoDomain) home = add_implicit_domain(view, 0);
  return home != kNoDomain;
}

bool is_held_by_sealed_view(DomainId domain) {
  for (size_t view = 0; view < tables.views_used; ++view) {
    if (tables.views[view].is_sealed && tables.privileges[view][domain] != 0) return true;
  }
  return false;
}

bool any_view_is_sealed() {
  return std::ranges::any_of(used_views(), [](const View& view) { return view.is_sealed.load(); });
}

void start_tables() {
  tables.allows_global = true;
  tables.views_used = 1;
  View& main = tables.views[kMainView];
  main.state = View::kOpen;
  main.home = kMainDomain;
  // It never goes, so its threads are not counted.
  main.holders = 1;
  tables.domains[kMainDomain].kind = Domain::kImplicit;
  std::fill_n(tables.privileges[kMainView].begin(), kFirstPersistent, kOwnership);
}

}  // namespace nv::views
