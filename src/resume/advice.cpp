#include "resume/advice.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>

#include "process/memory/change.h"
#include "process/user_memory.h"
#include "resume/calls.h"
#include "resume/job.h"

namespace nv::resume {
namespace {

using process::Advice;
using process::Mapping;

constexpr long kSeal = 462;  // mseal, of Linux 6.10.

// A mapping has at most one of each group. Those that end it are remembered too, since they do no harm.
constexpr std::array<int, 3> kAdviceGroups[] = {{MADV_DONTDUMP, MADV_DODUMP, -1},
                                                {MADV_HUGEPAGE, MADV_NOHUGEPAGE, -1},
                                                {MADV_MERGEABLE, MADV_UNMERGEABLE, -1},
                                                {MADV_SEQUENTIAL, MADV_RANDOM, MADV_NORMAL}};
static_assert(std::size(kAdviceGroups) == std::tuple_size_v<decltype(Advice::lasting)>);

constinit int future_locks = 0;  // What mlockall was last given, if that had MCL_FUTURE.

template <class Change>
void change_advice(ByteRange range, Change change) {
  const process::AddressSpaceChange lock;
  if (!process::mappings.has_room()) return block(os::Text::of("the job has too many mappings"));
  for (Mapping& entry : process::mappings.isolate(range)) change(entry.advice);
  process::mappings.tidy(range);
}

void set_lock(ByteRange range, Advice::Lock lock) {
  change_advice(range, [&](Advice& advice) { advice.lock = lock; });
}

ByteRange range_of(const Call& call) { return ByteRange::sized(call[0], call[1]).whole_pages(); }

// Returns an error only if the lock cannot be had. The kernel also complains of pages that it cannot bring
// in.
long apply_advice(ByteRange range, const Advice& advice) {
  for (const uint8_t each : advice.lasting) {
    if (each != 0) os::sys(SYS_madvise, range.begin, range.size(), each);
  }
  if (advice.policy != MPOL_DEFAULT)
    os::sys(SYS_mbind, range.begin, range.size(), advice.policy, &advice.nodes, 8 * sizeof advice.nodes + 1,
            0);
  long result = 0;
  if (advice.lock != Advice::kUnlocked)
    result = os::sys(SYS_mlock2, range.begin, range.size(), MLOCK_ONFAULT);
  if (advice.lock == Advice::kLocked && result == 0) os::sys(SYS_mlock, range.begin, range.size());
  if (advice.is_sealed) os::sys(kSeal, range.begin, range.size(), 0);
  return result;
}

long on_advise(Call& call, Next next) {
  const ByteRange range = range_of(call);
  const int wanted = call.integer(2);
  const long result = next(call);
  for (size_t group = 0; group < std::size(kAdviceGroups); ++group) {
    if (result == 0 && std::ranges::count(kAdviceGroups[group], wanted) != 0)
      change_advice(range, [&](Advice& advice) { advice.lasting[group] = static_cast<uint8_t>(wanted); });
  }
  return result;
}

long on_lock(Call& call, Next next) {
  const long result = next(call);
  const bool is_lazy = call.number == SYS_mlock2 && (call[2] & MLOCK_ONFAULT) != 0;
  const Advice::Lock lock = is_lazy ? Advice::kLockedOnFault : Advice::kLocked;
  if (result == 0) set_lock(range_of(call), call.number == SYS_munlock ? Advice::kUnlocked : lock);
  return result;
}

Advice::Lock lock_for_all(int flags) {
  return (flags & MCL_ONFAULT) != 0 ? Advice::kLockedOnFault : Advice::kLocked;
}

long on_lock_all(Call& call, Next next) {
  constexpr ByteRange kEverything{kPageSize, size_t{1} << 47};
  const long result = next(call);
  if (result != 0) return result;
  const int flags = call.number == SYS_mlockall ? call.integer(0) : 0;
  future_locks = (flags & MCL_FUTURE) != 0 ? flags & ~MCL_CURRENT : 0;
  if (flags == 0) set_lock(kEverything, Advice::kUnlocked);
  if ((flags & MCL_CURRENT) != 0) set_lock(kEverything, lock_for_all(flags));
  return 0;
}

long on_bind_memory(Call& call, Next next) {
  const long result = next(call);
  uint64_t nodes = 0;
  if (result != 0 || (call[3] != 0 && call[4] > 1 && !process::read_user(nodes, call[3]))) return result;
  change_advice(range_of(call), [&](Advice& advice) {
    advice.policy = static_cast<uint16_t>(call[2]);
    advice.nodes = nodes;
  });
  return 0;
}

long on_seal(Call& call, Next next) {
  const long result = next(call);
  if (result == 0) change_advice(range_of(call), [](Advice& advice) { advice.is_sealed = true; });
  return result;
}

// Memory keeps all of it as it moves and grows.
long on_remap(Call& call, Next next) {
  Advice kept;
  {
    const process::AddressSpaceChange lock;
    for (const Mapping& entry : process::mappings.overlapping(ByteRange::sized(call[0], 1)))
      kept = entry.advice;
  }
  const long result = next(call);
  if (os::failed(result) || kept == Advice{}) return result;
  const ByteRange range = ByteRange::sized(result, call[2]).whole_pages();
  apply_advice(range, kept);
  change_advice(range, [&](Advice& advice) { advice = kept; });
  return result;
}

}  // namespace

void note_mapped(ByteRange range, int flags) {
  if (future_locks == 0 && (flags & MAP_LOCKED) == 0) return;
  Advice advice;
  advice.lock = lock_for_all(future_locks);
  if (apply_advice(range, advice) == 0) set_lock(range, advice.lock);
}

void restore_advice() {
  for (const Mapping& entry : process::mappings.all()) {
    if (const long result = entry.is_mapped() ? apply_advice(entry.range, entry.advice) : 0; result != 0)
      refuse("its memory cannot be locked again (see ulimit -l): ", os::Errno{result});
  }
  if (future_locks != 0) os::sys(SYS_mlockall, future_locks);
}

void watch_advice() {
  using process::interpose;
  interpose({SYS_madvise}, on_advise);
  interpose({SYS_mlock, SYS_mlock2, SYS_munlock}, on_lock);
  interpose({SYS_mlockall, SYS_munlockall}, on_lock_all);
  interpose({SYS_mbind}, on_bind_memory);
  interpose({kSeal}, on_seal);
  interpose({SYS_mremap}, on_remap);
}

}  // namespace nv::resume
