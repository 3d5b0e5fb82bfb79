#include "features/views/tables.h"

#include "features/views/lifetimes.h"
#include "process/safepoint.h"

namespace nv::views {

constinit os::Lock table_lock;
constinit std::array<View, kMaxViews> view_table{};
constinit std::array<Domain, kMaxDomains> domain_table{};
constinit std::array<Row, kMaxViews> privilege_table{};
constinit Blocks persistent_blocks{};
constinit std::array<Member, process::kMaxThreads> members{};
constinit std::atomic<uint64_t> changes{0};
constinit std::atomic<uint64_t> protection_changes{0};
constinit bool allows_global = true;

namespace {

constinit size_t views_used = 1;

// The program's own domains count up, as in the original library, and the others down.
DomainId first_of_kind(Domain::Kind kind, bool from_top) {
  for (DomainId step = 1; step < kFirstPersistent; ++step) {
    const auto domain = static_cast<DomainId>(from_top ? kFirstPersistent - step : step);
    if (domain_table[domain].kind.load(std::memory_order_relaxed) == kind) return domain;
  }
  return kNoDomain;
}

}  // namespace

std::span<View> used_views() { return {view_table.data(), views_used}; }

void note_change(ViewId view) {
  // A thread that enters the view later applies all of it.
  if (view_table[view].holders == 0) return;
  view_table[view].changed_at = changes + 1;
  ++changes;
  ++process::world_changes;
}

void note_new_protection(DomainId domain) {
  domain_table[domain].protected_at = protection_changes + 1;
  ++protection_changes;
}

void set_privileges(ViewId view, DomainId domain, Privileges privileges) {
  if (privilege_table[view][domain] == privileges) return;
  privilege_table[view][domain] = privileges;
  note_change(view);
}

long add_view(View::State state) {
  const auto* found =
      std::ranges::find_if(view_table, [](const View& view) { return view.state == View::kFree; });
  if (found == view_table.end()) return -ENOMEM;
  const auto id = static_cast<ViewId>(found - view_table.begin());
  View& view = view_table[id];
  view.is_automatic = state == View::kClosing;
  view.is_sealed = view.is_delegated = false;
  view.home = kNoDomain;
  view.segment = 0;
  view.stack_bytes = 0;
  view.state = state;
  views_used = std::max<size_t>(views_used, id + 1);
  if (allows_global) privilege_table[id][kMainDomain] = kEverything;
  return id;
}

long add_domain(Domain::Kind kind) {
  const DomainId domain = first_of_kind(Domain::kFree, kind != Domain::kExplicit);
  if (domain == kNoDomain) return -ENOMEM;
  domain_table[domain].kind = kind;
  domain_table[domain].site = 0;
  domain_table[domain].holds_code = false;
  set_privileges(kMainView, domain, kOwnership);
  return domain;
}

DomainId add_implicit_domain(ViewId view, Address site) {
  const long added = add_domain(Domain::kImplicit);
  const DomainId domain = added > 0   ? static_cast<DomainId>(added)
                          : site == 0 ? take_over_orphan()
                                      : kNoDomain;
  if (domain == kNoDomain) return domain;
  domain_table[domain].owner = view;
  domain_table[domain].site = site;
  set_privileges(view, domain, kOwnership);
  return domain;
}

bool give_home(ViewId view) {
  DomainId& home = view_table[view].home;
  if (home == kNoDomain) home = add_implicit_domain(view, 0);
  return home != kNoDomain;
}

bool is_held_by_sealed_view(DomainId domain) {
  for (size_t view = 0; view < views_used; ++view) {
    if (view_table[view].is_sealed && privilege_table[view][domain] != 0) return true;
  }
  return false;
}

bool any_view_is_sealed() {
  return std::ranges::any_of(used_views(), [](const View& view) { return view.is_sealed.load(); });
}

void start_tables() {
  View& main = view_table[kMainView];
  main.state = View::kOpen;
  main.home = kMainDomain;
  // It never goes, so its threads are not counted.
  main.holders = 1;
  domain_table[kMainDomain].kind = Domain::kImplicit;
  std::fill_n(privilege_table[kMainView].begin(), kFirstPersistent, kOwnership);
}

}  // namespace nv::views
