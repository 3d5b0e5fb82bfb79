#include "features/views/tables.h"

#include "features/views/access.h"
#include "features/views/zone.h"

namespace nv::views {
namespace {

void destroy_or_orphan(DomainId domain) {
  {
    const Borrowed borrowed(domain);
    const os::Locked locked(tables.domains[domain].metadata_lock);
    tables.domains[domain].kind = Domain::kOrphaned;
    if (!arena_of(domain).is_empty()) return;
  }
  destroy_domain(domain);
}

bool is_granted_to_another_view(DomainId domain) {
  for (size_t view = 1; view < used_views().size(); ++view) {
    if (tables.privileges[view][domain] != 0) return true;
  }
  return false;
}

DomainId find_roomiest_orphan() {
  DomainId best = kNoDomain;
  size_t least = kSlotSize / 2;
  for (DomainId domain = kFirstPersistent - 1; domain != 0 && least != 0; --domain) {
    const Domain& each = tables.domains[domain];
    if (each.kind != Domain::kOrphaned || each.retired_bytes >= least || is_granted_to_another_view(domain))
      continue;
    best = domain;
    least = each.retired_bytes;
  }
  return best;
}

// Nothing that has been used so far is ever handed out again. Returns how much that is.
size_t retire(const Arena& arena) {
  for (const heap::Link& first : arena.header().free_extents) {
    while (first != 0) arena.remove_free(arena.free_extents(), first - 1);
  }
  arena.header().open_slabs = {};
  arena.header().reserved = 0;
  arena.root() = {};
  return arena.used_data().size();
}

}  // namespace

DomainId take_over_orphan() {
  const DomainId domain = find_roomiest_orphan();
  if (domain == kNoDomain) return domain;
  const Borrowed borrowed(domain);
  const os::Locked locked(tables.domains[domain].metadata_lock);
  tables.domains[domain].kind = Domain::kImplicit;
  tables.domains[domain].retired_bytes = retire(arena_of(domain));
  note_new_protection(domain);
  return domain;
}

long withdraw_domain(DomainId domain) {
  const uint64_t before = tables.changes;
  {
    const os::Locked locked(tables.lock);
    const Domain::Kind kind = tables.domains[domain].kind;
    if (kind != Domain::kExplicit && kind != Domain::kOrphaned) return -EINVAL;
    // A sealed thread has no segment.
    if (domain < kFirstPersistent ? is_held_by_sealed_view(domain)
                                  : segment_of_domain(domain) == 0 && any_view_is_sealed())
      return -EBUSY;
    tables.domains[domain].kind = Domain::kDying;
    ++tables.domains[domain].generation;
    if (domain < kFirstPersistent) forget_protections(slot_of(domain));
    if (tables.domains[domain].retired_bytes.exchange(0) != 0) note_new_protection(domain);
    for (size_t view = 1; view < used_views().size(); ++view) set_privileges(view, domain, 0);
    // Threads come and go too often to tell view 0 of their domains.
    if (kind == Domain::kExplicit && domain < kFirstPersistent) set_privileges(kMainView, domain, 0);
  }
  if (tables.changes != before) spread_changes();
  return 0;
}

long destroy_domain(DomainId domain) {
  if (const long result = withdraw_domain(domain); result != 0) return result;
  {
    const Borrowed borrowed(domain);
    // The program may have protected some of it, and old kernels remove only what is writable.
    const ByteRange slot = slot_of(domain);
    if (!discard(slot) &&
        (os::sys(SYS_mprotect, slot.begin, slot.size(), protection_of(kOwnership)) != 0 || !discard(slot)))
      os::fatal("cannot zero memory domain ", domain);
  }
  tables.domains[domain].kind = Domain::kFree;
  return 0;
}

void release_view(ViewId view) {
  if (view == kMainView) return;
  {
    const os::Locked locked(tables.lock);
    if (--tables.views[view].holders != 0 || tables.views[view].state != View::kClosing) return;
    tables.views[view].is_automatic = tables.views[view].is_sealed = false;
  }
  const Row& row = tables.privileges[view];
  for (DomainId line = 0; line < kFirstPersistent; line += 64) {
    if (os::is_zero(&row[line], 64)) continue;
    for (DomainId domain = line; domain < line + 64; ++domain) {
      if (row[domain] != 0 && is_own_domain(domain, view)) destroy_or_orphan(domain);
    }
  }
  const os::Locked locked(tables.lock);
  tables.privileges[view].fill(0);
  tables.views[view].state = View::kFree;
}

}  // namespace nv::views
