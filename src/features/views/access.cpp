#include "features/views/access.h"

#include "commit/segments/restrictions.h"
#include "commit/segments/segments.h"
#include "features/views/sealing/seal.h"
#include "process/guard.h"
#include "process/safepoint.h"

namespace nv::views {

NV_THREAD_STATE(ViewId, own_view, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_THREAD_STATE(Applied, applied, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

using process::self;

static_assert(commit::kMaxRestrictions >= size_t{2} * kMaxPersistent &&
              heap::kNestedBlockSize - heap::kNestedArenaSize ==
                  commit::kRestrictionAlignment - heap::kSpanSize);

void apply_volatile(DomainId domain, Privileges privileges) {
  const Privileges before = std::exchange(applied.held[domain], privileges);
  if (protection_of_metadata(privileges) != protection_of_metadata(before) ||
      protection_of(privileges) != protection_of(before))
    protect_domain(domain);
}

// These change while the privileges stay, and a process may have had the same privileges in another view.
void apply_new_protections(bool was_trusted) {
  const uint64_t latest = tables.protection_changes;
  const bool is_same_view = std::exchange(applied.protected_for, own_view) == own_view;
  const uint64_t seen = was_trusted && is_same_view ? applied.protections_seen : 0;
  applied.protections_seen = latest;
  for (DomainId domain = 0; seen != latest && domain < kFirstPersistent; ++domain) {
    if (applied.held[domain] != 0 && tables.domains[domain].protected_at > seen) protect_domain(domain);
  }
}

void apply_restrictions() {
  std::array<commit::Restriction, commit::kMaxRestrictions> restrictions;
  size_t count = 0;
  for (size_t index = 0; index < kMaxPersistent; ++index) {
    const Privileges privileges = applied.held[kFirstPersistent + index];
    const auto [block, segment] = applied.known_blocks[index];
    if (block == 0 || privileges == kOwnership) continue;
    const Arena arena = heap::nested_arena(block);
    restrictions[count++] = {arena.metadata(), protection_of_metadata(privileges), segment};
    restrictions[count++] = {arena.data(), protection_of(privileges), segment};
  }
  std::sort(restrictions.begin(), restrictions.begin() + count,
            [](const commit::Restriction& a, const commit::Restriction& b) {
              return std::pair(a.segment, a.range.begin) < std::pair(b.segment, b.range.begin);
            });
  commit::set_restrictions({restrictions.data(), count});
}

void apply(const Row& wanted, const Blocks& blocks) {
  const bool was_trusted = std::exchange(applied.is_trusted, true);
  if (!was_trusted) {
    const Privileges everywhere = own_view == kMainView ? kOwnership : 0;
    protect_in_thread(kDomainZone, protection_of(everywhere));
    std::fill_n(applied.held.begin(), kFirstPersistent, everywhere);
    restore_stack_guard();
  }
  for (DomainId line = 0; line < kFirstPersistent; line += 64) {
    if (std::memcmp(&wanted[line], &applied.held[line], 64) == 0) continue;
    for (DomainId domain = line; domain < line + 64; ++domain) apply_volatile(domain, wanted[domain]);
  }
  apply_new_protections(was_trusted);
  if (wanted == applied.held && blocks == applied.known_blocks && (was_trusted || blocks == Blocks{})) return;
  applied.held = wanted;
  applied.known_blocks = blocks;
  apply_restrictions();
  // Records and copies of persistent memory pass over them.
  if (process::awake && self.busy == 0) process::scrub_runtime_stacks();
}

bool has_yet_to_follow(const process::Thread& thread, uint64_t change) {
  const Member& member = tables.members[thread.index()];
  const uint64_t seen = member.changes_seen;
  return thread.live() && seen < change && seen < tables.views[member.view].changed_at;
}

}  // namespace

DomainId domain_at(Address address) {
  if (kDomainZone.contains(address)) return slot_at(address);
  if (!heap::owns(at(address)) && address - commit::kSegmentBase >= store::kLargestSegment) return kNoDomain;
  const auto* found = std::ranges::find_if(applied.known_blocks, [&](const Block& block) {
    return block.address != 0 && address - block.address < heap::kNestedBlockSize &&
           (block.segment == 0 || block.segment == current_segment());
  });
  return static_cast<DomainId>(kFirstPersistent + (found - applied.known_blocks.begin()));
}

void protect_in_thread(ByteRange range, int protection) {
  const long result = os::sys(SYS_mprotect, range.begin, range.size(), protection);
  if (os::failed(result))
    os::fatal("cannot protect a memory domain (see vm.max_map_count, ulimit -d and overcommit): ",
              os::Errno{result});
}

void protect_domain(DomainId domain) {
  const Arena arena(slot_of(domain));
  const int metadata = protection_of_metadata(applied.held[domain]);
  const int data = protection_of(applied.held[domain]);
  protect_in_thread(slot_of(domain), data & metadata);
  if ((data & metadata) != metadata) protect_in_thread(arena.metadata(), metadata);
  if ((data & metadata) != data) protect_in_thread(arena.data(), data);
  if (data != PROT_NONE && tables.domains[domain].protected_at != 0) {
    apply_protections(domain, data);
    if (const ByteRange hidden = hidden_part(domain); !hidden.empty()) protect_in_thread(hidden, PROT_NONE);
  }
  if (arena.data().contains(applied.stack_guard.begin)) restore_stack_guard();
}

int protection_of(Privileges privileges) {
  return ((privileges & (kRead | kWrite)) != 0 ? PROT_READ : 0) |
         ((privileges & kWrite) != 0 ? PROT_WRITE : 0) | ((privileges & kExecute) != 0 ? PROT_EXEC : 0);
}

int protection_of_metadata(Privileges privileges) {
  return (privileges & kAllocate) != 0 ? PROT_READ | PROT_WRITE : PROT_NONE;
}

void follow() {
  const uint64_t latest = tables.changes;
  if (!applied.is_stale && tables.views[own_view].changed_at <= applied.followed) return;
  applied.is_stale = false;
  if (!is_thread_sealed()) {
    tables.lock.lock();
    const Row wanted = tables.privileges[own_view];
    const Blocks blocks = tables.persistent_blocks;
    const bool must_seal = tables.views[own_view].is_sealed;
    tables.lock.unlock();
    apply(wanted, blocks);
    if (must_seal) seal_thread();
  }
  tables.members[self.index].changes_seen = applied.followed = latest;
  process::progress.notify();
}

void forget_view(bool distrust) {
  applied.is_stale = true;
  applied.is_trusted &= !distrust;
}

void stop_following() { tables.members[self.index].changes_seen = applied.followed = UINT64_MAX; }

// A thread that sleeps in a system call is interrupted, since the kernel may be about to use its buffers.
void spread_changes() {
  const uint64_t change = tables.changes;
  const auto all_follow = [&] {
    bool all = true;
    for (process::Thread& thread : process::all_threads()) {
      if (&thread == self.thread || !has_yet_to_follow(thread, change)) continue;
      process::interrupt(thread);
      all = false;
    }
    return all;
  };
  follow();
  // Another thread may be waiting for this one in the same way, and this one follows between the spells.
  while (!all_follow()) {
    const process::Blocked blocked;
    process::progress.wait_until(all_follow, 1ms);
  }
}

void hold(DomainId domain, Privileges privileges) {
  if (domain < kFirstPersistent) return apply_volatile(domain, privileges);
  if (std::exchange(applied.held[domain], privileges) != privileges) apply_restrictions();
}

void take_privileges(DomainId domain, Privileges privileges) {
  {
    const os::Locked locked(tables.lock);
    tables.privileges[own_view][domain] |= privileges;
  }
  hold(domain, applied.held[domain] | privileges);
}

void set_stack_guard(ByteRange guard) {
  if (const ByteRange old = std::exchange(applied.stack_guard, guard);
      !old.empty() && applied.is_trusted && !is_thread_sealed())
    protect_in_thread(old, protection_of(applied.held[slot_at(old.begin)]));
  restore_stack_guard();
}

void restore_stack_guard() {
  if (!applied.stack_guard.empty()) protect_in_thread(applied.stack_guard, PROT_NONE);
}

}  // namespace nv::views
