// The calls that tell the kernel about memory: madvise, mlock, mbind and mseal.
#include <linux/mempolicy.h>
#include <sys/uio.h>

#include <climits>
#include <cstring>

#include "process/calls/calls.h"
#include "process/guard.h"
#include "process/life/supervisor.h"
#include "process/memory/address_space.h"
#include "process/memory/advice.h"
#include "process/memory/calls/map_calls.h"
#include "process/memory/stack_clearing.h"
#include "process/self.h"
#include "process/signals/send_calls.h"
#include "process/user_memory.h"
#include "process/zone_owner.h"

namespace nv::process {
namespace {

constexpr int kDontNeedLocked = 24;  // Linux 5.18.
constexpr int kInstallGuard = 102;   // Linux 6.13.

NV_SHARED_STATE(std::atomic<bool>, has_advised_heap, /*fork=*/os::kKept, /*resume=*/os::kKept);

ByteRange pages_of(const Call& call) { return ByteRange::sized(call[0], call[1]).whole_pages(); }

// Such memory has no entries, since each thread has its own mappings of it.
bool is_beyond_table(ByteRange range) { return is_guarded(range) || overlaps_segments(range); }

// Calls `amend` with each entry's advice and the entry. It returns 0 or an error, which ends the loop.
template <class Amend>
long change_advice(ByteRange range, Amend amend) {
  if (range.empty()) return 0;
  const bool is_heap = os::kPersistentZone.contains(range.begin);
  if (is_heap) has_advised_heap = true;
  if (is_persistent(range)) zone_owner->open_buffer(range, Access::kRead);
  AddressSpaceChange change;
  if (is_persistent(range)) enter_foreign(change, range & zone_owner->owned_range(), Backing::kForeign);
  if (!mappings.has_room()) return -ENOMEM;
  long result = 0;
  for (Mapping& entry : mappings.isolate(range)) {
    if (!entry.is_mapped() || (entry.is_runtimes && !is_heap)) continue;
    Mapping wanted = entry;
    result = amend(wanted.advice, entry);
    if (result == 0 && wanted.advice != entry.advice) result = replace_advice(wanted);
    if (result != 0) break;
    if (wanted.advice != entry.advice) change.record_advice(entry, wanted.advice);
  }
  mappings.tidy(range);
  return result;
}

long set_lock(ByteRange range, Advice::Lock lock) {
  return change_advice(range, [lock](Advice& advice, const Mapping& entry) {
    // Most of a stack that can grow is not there yet.
    const bool is_sparse = lock == Advice::kLocked && (entry.flags & MAP_GROWSDOWN) != 0;
    advice.lock = is_sparse && entry.range.size() > kMiB ? Advice::kLockedOnFault : lock;
    return 0L;
  });
}

long set_lock_on_everything(Advice::Lock lock) {
  long result = set_lock({0, os::kPersistentZone.begin}, lock);
  if (result == 0) result = set_lock({os::kPersistentZone.end, kAddressSpaceSize}, lock);
  for (ByteRange part; result == 0 && !(part = zone_owner->next_used_range(part.end)).empty();)
    result = set_lock(part, lock);
  return result;
}

// The kernel locks all or nothing.
bool may_lock_everything() {
  size_t total = 0;
  for (ByteRange part; !(part = zone_owner->next_used_range(part.end)).empty();) total += part.size();
  const AddressSpaceChange change;
  for (const Mapping& entry : mappings.all()) {
    if (entry.is_mapped() && !entry.is_runtimes)
      total += entry.advice.lock == Advice::kUnlocked ? entry.range.size() : 0;
  }
  return may_lock(total);
}

ByteRange mapped_start_of(ByteRange range) {
  if (is_persistent(range)) return range;
  const AddressSpaceChange change;
  return mappings.mapped_start_of(range);
}

long give_lasting_advice(ByteRange range, int argument) {
  return change_advice(range, [&](Advice& advice, const Mapping& entry) {
    const bool is_anonymous = entry.is_anonymous() || is_persistent(entry.range);
    if (argument == MADV_WIPEONFORK && !is_anonymous) return long{-EINVAL};
    const Advice wanted = *advised(advice, argument);
    // The kernel refuses some hints for some kinds of mapping.
    const bool asks_kernel = wanted.hints != advice.hints && !is_persistent(entry.range);
    advice = wanted;
    return asks_kernel ? os::sys(SYS_madvise, entry.range.begin, entry.range.size(), argument) : 0;
  });
}

long drop_pages_of(const Mapping& part, int argument) {
  if (part.advice.lock != Advice::kUnlocked && argument != kDontNeedLocked) return -EINVAL;
  const bool is_private = part.backing == Backing::kMemfd || part.copy_on_write;
  if (part.advice.is_sealed && part.is_anonymous() && (part.protection & PROT_WRITE) == 0) return -EPERM;
  if (argument == MADV_REMOVE && is_private) return part.is_anonymous() ? -EINVAL : -EACCES;
  if (argument == MADV_FREE && !part.is_anonymous()) return -EINVAL;
  if (part.is_huge) return os::sys(SYS_madvise, part.range.begin, part.range.size(), MADV_REMOVE);
  if (part.is_stack) return clear_stack(part.range);
  if (part.backing == Backing::kMemfd) return part.from_file ? reload(part) : memfd->zero(part.range);
  // Dropping a private copy of code would drop its patches.
  return is_private ? 0 : os::sys(SYS_madvise, part.range.begin, part.range.size(), argument);
}

long drop_pages(ByteRange range, int argument) {
  if (any_entry(range, &Mapping::has_copies)) move_all_into_memfd(range);
  const AddressSpaceChange change;
  for (const Mapping& entry : mappings.overlapping(range)) {
    if (const long result = entry.is_mapped() ? drop_pages_of(entry.part(range), argument) : 0; result != 0)
      return result;
  }
  return mappings.covers(range) ? 0 : -ENOMEM;
}

long drop_persistent_pages(ByteRange range, int argument) {
  if (argument == MADV_REMOVE) return -EINVAL;
  const auto is_locked = [](const Mapping& entry) { return entry.advice.lock != Advice::kUnlocked; };
  if (argument != kDontNeedLocked && has_advised_heap && any_entry(range, is_locked)) return -EINVAL;
  const ByteRange used = range & zone_owner->next_used_range(range.begin);
  if (argument != MADV_FREE && !used.empty()) std::memset(at(used.begin), 0, used.size());
  return used.size() == range.size() ? 0 : -ENOMEM;
}

bool is_own_pidfd(int descriptor) {
  const pid_t pid = pid_behind(descriptor);
  return pid == family.root || find_live_thread(pid) != nullptr;
}

}  // namespace

long on_madvise(Call& call) {
  const int argument = call.integer(2);
  const ByteRange range = pages_of(call);
  // Guard markers would exist in one thread's page tables only. Callers fall back on mprotect.
  if (call[0] % kPageSize != 0 || argument == kInstallGuard || range.end < range.begin ||
      (call[1] != 0 && range.empty()))
    return -EINVAL;
  if (range.empty()) return call_directly(call);
  const bool clears = argument == MADV_DONTNEED || argument == kDontNeedLocked;
  const bool drops = clears || argument == MADV_FREE || argument == MADV_REMOVE;
  const bool is_lasting = advised({}, argument).has_value();
  // With a length of 0, the kernel checks only that it knows the advice.
  if (argument != MADV_DONTNEED && os::sys(SYS_madvise, range.begin, 0, argument) != 0) return -EINVAL;
  if (Guard* guard = guard_of(range)) return clears ? guard->clear(range) : 0;
  if (overlaps_segments(range)) return clears ? -EINVAL : 0;
  if (is_lasting) {
    const long result = give_lasting_advice(range, argument);
    return result == 0 && mapped_start_of(range).end != range.end ? -ENOMEM : result;
  }
  if (is_persistent(range)) return drops ? drop_persistent_pages(range, argument) : 0;
  if (drops) return drop_pages(range, argument);
  if (argument == MADV_POPULATE_WRITE) allow_deferred_writes(range);
  return pass(call);
}

long on_process_madvise(Call& call) {
  const size_t count = call[2];
  if (count > IOV_MAX || call.integer(4) != 0 || !is_own_pidfd(call.integer(0))) return on_opaque_call(call);
  // The kernel says whether it takes this advice here, for the caller's own memory.
  const iovec nothing{};
  if (const long result = os::sys(SYS_process_madvise, call[0], &nothing, 1, call[3], 0);
      result < 0 && self.index == kMainThread)
    return result;
  long done = 0;
  for (size_t i = 0; i < count; ++i) {
    iovec part{};
    if (!read_user(part, call[1] + static_cast<long>(i * sizeof part))) return -EFAULT;
    Call one = make_call(SYS_madvise, part.iov_base, part.iov_len, call[3]);
    if (const long result = on_madvise(one); result != 0) return done != 0 ? done : result;
    done += static_cast<long>(part.iov_len);
  }
  return done;
}

long on_mlock(Call& call) {
  const ByteRange range = pages_of(call);
  const int flags = call.number == SYS_mlock2 ? call.integer(2) : 0;
  if (range.empty() || (flags & ~MLOCK_ONFAULT) != 0 || is_beyond_table(range)) return pass(call);
  const Advice::Lock lock = flags != 0 ? Advice::kLockedOnFault : Advice::kLocked;
  const long result = set_lock(mapped_start_of(range), call.number == SYS_munlock ? Advice::kUnlocked : lock);
  if (result != 0) return result;
  if (is_persistent(range)) {
    const ByteRange place = zone_owner->place_for_advice(range);
    call[0] = static_cast<long>(place.begin);
    call[1] = static_cast<long>(place.size());
  }
  // This brings the pages in, and finds the gaps.
  return pass(call);
}

long on_mlockall(Call& call) {
  const int flags = call.number == SYS_mlockall ? call.integer(0) : 0;
  if (call.number == SYS_mlockall) {
    if ((flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT)) != 0 || (flags & ~MCL_ONFAULT) == 0)
      return -EINVAL;
    // This fails if the caller may lock nothing at all.
    if (const long result = os::sys(SYS_mlock, 0, 0); result == -EPERM) return result;
  }
  const Advice::Lock lock = (flags & MCL_ONFAULT) != 0 ? Advice::kLockedOnFault : Advice::kLocked;
  if ((flags & MCL_CURRENT) != 0 && !may_lock_everything()) return -ENOMEM;
  future_lock = (flags & MCL_FUTURE) != 0 ? lock : Advice::kUnlocked;
  if (flags == 0) return set_lock_on_everything(Advice::kUnlocked);
  return (flags & MCL_CURRENT) != 0 ? set_lock_on_everything(lock) : 0;
}

// The policy of a memfd's pages lies with the file, so it holds in every thread at once.
long on_mbind(Call& call) {
  const ByteRange range = pages_of(call);
  const long result = pass(call);
  uint64_t nodes = 0;
  if (result != 0 || is_beyond_table(range) || is_persistent(range) ||
      (call[3] != 0 && call[4] > 1 && !read_user(nodes, call[3])))
    return result;
  if (call[4] > 1 && call[4] <= 64) nodes &= (uint64_t{1} << (call[4] - 1)) - 1;
  return change_advice(range, [&](Advice& advice, const Mapping&) {
    advice.policy = static_cast<uint16_t>(call[2]);
    advice.nodes = nodes;
    return 0L;
  });
}

long on_mseal(Call& call) {
  const ByteRange range = pages_of(call);
  if (const long result = os::sys(call.number, call[0], 0, call[2]); result != 0) return result;
  if (range.empty()) return call[1] == 0 ? 0 : -EINVAL;
  if (is_beyond_table(range) || is_persistent(range)) return -EPERM;
  if (mapped_start_of(range).end != range.end) return -ENOMEM;
  has_seals = true;
  return change_advice(range, [](Advice& advice, const Mapping&) {
    advice.is_sealed = true;
    return 0L;
  });
}

bool lock_new_heap(ByteRange range) {
  return !awake || future_lock == Advice::kUnlocked || set_lock(range, future_lock) == 0;
}

void note_advised_heap() { has_advised_heap = true; }

void forget_advice(ByteRange block) {
  if (!has_advised_heap.load(std::memory_order_relaxed) || !awake) return;
  if (!any_entry(block, [](const Mapping& entry) { return entry.advice != Advice{}; })) return;
  change_advice(block, [](Advice& advice, const Mapping&) {
    const Advice::Lock lock = future_lock != Advice::kUnlocked ? advice.lock : Advice::kUnlocked;
    advice = {0, lock};
    return 0L;
  });
}

}  // namespace nv::process
