#include "features/views/access.h"

#include "commit/segments/restrictions.h"
#include "commit/segments/segments.h"
#include "features/views/persistent.h"
#include "features/views/protections.h"
#include "features/views/sealing/seal.h"
#include "heap/heap.h"
#include "process/guard.h"
#include "process/safepoint.h"

namespace nv::views {

NV_PER_THREAD ViewId own_view = kMainView;
NV_PER_THREAD Row held{};

namespace {

using process::self;

static_assert(commit::kMaxRestrictions >= size_t{2} * kMaxPersistent &&
              kPersistentBlockSize - kPersistentSize == commit::kRestrictionAlignment - heap::kSpanSize);

NV_PER_THREAD Blocks known_blocks{};
NV_PER_THREAD uint64_t followed = 0;
NV_PER_THREAD bool is_stale = true;
NV_PER_THREAD bool is_trusted = false;
NV_PER_THREAD ByteRange stack_guard;

NV_PER_THREAD uint64_t protections_seen = 0;
NV_PER_THREAD ViewId protected_for = kMainView;

void apply_volatile(DomainId domain, Privileges privileges) {
  const Privileges before = std::exchange(held[domain], privileges);
  if (protection_of_metadata(privileges) != protection_of_metadata(before) ||
      protection_of(privileges) != protection_of(before))
    protect_domain(domain);
}

// These change while the privileges stay, and a process may have had the same privileges in another view.
void apply_new_protections(bool was_trusted) {
  const uint64_t latest = protection_changes;
  const bool is_same_view = std::exchange(protected_for, own_view) == own_view;
  const uint64_t seen = was_trusted && is_same_view ? protections_seen : 0;
  protections_seen = latest;
  for (DomainId domain = 0; seen != latest && domain < kFirstPersistent; ++domain) {
    if (held[domain] != 0 && domain_table[domain].protected_at > seen) protect_domain(domain);
  }
}

void apply_restrictions() {
  std::array<commit::Restriction, commit::kMaxRestrictions> restrictions;
  size_t count = 0;
  for (size_t index = 0; index < kMaxPersistent; ++index) {
    const Privileges privileges = held[kFirstPersistent + index];
    const auto [block, segment] = known_blocks[index];
    if (block == 0 || privileges == kOwnership) continue;
    const Arena arena = persistent_arena_in(block);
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
  const bool was_trusted = std::exchange(is_trusted, true);
  if (!was_trusted) {
    const Privileges everywhere = own_view == kMainView ? kOwnership : 0;
    protect_in_thread(os::kDomainZone, protection_of(everywhere));
    std::fill_n(held.begin(), kFirstPersistent, everywhere);
    restore_stack_guard();
  }
  for (DomainId line = 0; line < kFirstPersistent; line += 64) {
    if (std::memcmp(&wanted[line], &held[line], 64) == 0) continue;
    for (DomainId domain = line; domain < line + 64; ++domain) apply_volatile(domain, wanted[domain]);
  }
  apply_new_protections(was_trusted);
  if (wanted == held && blocks == known_blocks && (was_trusted || blocks == Blocks{})) return;
  held = wanted;
  known_blocks = blocks;
  apply_restrictions();
  // Records and copies of persistent memory pass over them.
  if (process::awake && self.busy == 0) process::scrub_runtime_stacks();
}

bool has_yet_to_follow(const process::Thread& thread, uint64_t change) {
  const Member& member = members[thread.index()];
  const uint64_t seen = member.changes_seen;
  return thread.live() && seen < change && seen < view_table[member.view].changed_at;
}

}  // namespace

Arena persistent_arena_in(Address block) {
  return Arena(ByteRange::sized(align_up(block, commit::kRestrictionAlignment), kPersistentSize));
}

DomainId domain_at(Address address) {
  if (os::kDomainZone.contains(address)) return slot_at(address);
  if (!heap::owns(at(address)) && address - commit::kSegmentBase >= store::kLargestSegment) return kNoDomain;
  const auto* found = std::ranges::find_if(known_blocks, [&](const Block& block) {
    return block.address != 0 && address - block.address < kPersistentBlockSize &&
           (block.segment == 0 || block.segment == current_segment());
  });
  return static_cast<DomainId>(kFirstPersistent + (found - known_blocks.begin()));
}

void protect_in_thread(ByteRange range, int protection) {
  const long result = os::sys(SYS_mprotect, range.begin, range.size(), protection);
  if (os::failed(result))
    os::fatal("cannot protect a memory domain (see vm.max_map_count, ulimit -d and overcommit): ",
              os::Errno{result});
}

void protect_domain(DomainId domain) {
  const Arena arena(slot_of(domain));
  const int metadata = protection_of_metadata(held[domain]);
  const int data = protection_of(held[domain]);
  protect_in_thread(slot_of(domain), data & metadata);
  if ((data & metadata) != metadata) protect_in_thread(arena.metadata(), metadata);
  if ((data & metadata) != data) protect_in_thread(arena.data(), data);
  if (data != PROT_NONE && domain_table[domain].protected_at != 0) {
    apply_protections(domain, data);
    if (const ByteRange hidden = hidden_part(domain); !hidden.empty()) protect_in_thread(hidden, PROT_NONE);
  }
  if (arena.data().contains(stack_guard.begin)) restore_stack_guard();
}

int protection_of(Privileges privileges) {
  return ((privileges & (kRead | kWrite)) != 0 ? PROT_READ : 0) |
         ((privileges & kWrite) != 0 ? PROT_WRITE : 0) | ((privileges & kExecute) != 0 ? PROT_EXEC : 0);
}

int protection_of_metadata(Privileges privileges) {
  return (privileges & kAllocate) != 0 ? PROT_READ | PROT_WRITE : PROT_NONE;
}

void follow() {
  const uint64_t latest = changes;
  if (!is_stale && view_table[own_view].changed_at <= followed) return;
  is_stale = false;
  if (!is_thread_sealed()) {
    table_lock.lock();
    const Row wanted = privilege_table[own_view];
    const Blocks blocks = persistent_blocks;
    const bool must_seal = view_table[own_view].is_sealed;
    table_lock.unlock();
    apply(wanted, blocks);
    if (must_seal) seal_thread();
  }
  members[self.index].changes_seen = followed = latest;
  process::progress.notify();
}

void forget_view(bool distrust) {
  is_stale = true;
  is_trusted &= !distrust;
}

void stop_following() { members[self.index].changes_seen = followed = UINT64_MAX; }

// A thread that sleeps in a system call is interrupted, since the kernel may be about to use its buffers.
void spread_changes() {
  const uint64_t change = changes;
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
  if (std::exchange(held[domain], privileges) != privileges) apply_restrictions();
}

void take_privileges(DomainId domain, Privileges privileges) {
  {
    const os::Locked locked(table_lock);
    privilege_table[own_view][domain] |= privileges;
  }
  hold(domain, held[domain] | privileges);
}

void set_stack_guard(ByteRange guard) {
  if (const ByteRange old = std::exchange(stack_guard, guard);
      !old.empty() && is_trusted && !is_thread_sealed())
    protect_in_thread(old, protection_of(held[slot_at(old.begin)]));
  restore_stack_guard();
}

void restore_stack_guard() {
  if (!stack_guard.empty()) protect_in_thread(stack_guard, PROT_NONE);
}

}  // namespace nv::views
