#include "process/memory/advice.h"

#include <linux/mempolicy.h>

#include "os/text.h"
#include "process/gate/numbers.h"
#include "process/self.h"
#include "process/zone_owner.h"

namespace nv::process {

// A forked child inherits no lock.
NV_SHARED_STATE(Advice::Lock, future_lock, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

constexpr int kCannotBeUndone = -1;

struct HintKind {
  Advice::Hint hint;
  int giving;
  int undoing;
  uint8_t excluded;
  std::string_view flag;
};

constexpr HintKind kHintKinds[] = {
    {Advice::kNoDump, MADV_DONTDUMP, MADV_DODUMP, 0, "dd"},
    {Advice::kHugePages, MADV_HUGEPAGE, kCannotBeUndone, Advice::kNoHugePages, "hg"},
    {Advice::kNoHugePages, MADV_NOHUGEPAGE, kCannotBeUndone, Advice::kHugePages, "nh"},
    {Advice::kMergeable, MADV_MERGEABLE, MADV_UNMERGEABLE, 0, "mg"},
    {Advice::kSequential, MADV_SEQUENTIAL, MADV_NORMAL, Advice::kRandom, "sr"},
    {Advice::kRandom, MADV_RANDOM, MADV_NORMAL, Advice::kSequential, "rr"},
};

NV_SHARED_STATE(std::atomic<bool>, has_locked, /*fork=*/os::kReset, /*resume=*/os::kKept);
NV_THREAD_STATE(pid_t, locking_process, /*fork=*/os::kKept, /*resume=*/os::kKept);

ByteRange place_of(const Mapping& mapping) {
  return mapping.backing == Backing::kForeign ? zone_owner->place_for_advice(mapping.range) : mapping.range;
}

// Pages that exist are locked only once they are in this process's page tables.
void map_existing_pages(const Mapping& mapping, ByteRange place) {
  constexpr size_t kPagesAtOnce = 4096;
  std::array<uint8_t, kPagesAtOnce> resident;
  for (Address begin = place.begin; begin < place.end; begin += kPagesAtOnce * kPageSize) {
    if (mapping.backing == Backing::kMemfd) {
      const ByteRange data = memfd->from_next_data({begin, place.end});
      if (data.empty()) return;
      begin = data.begin;
    }
    const size_t count = std::min(kPagesAtOnce, (place.end - begin) / kPageSize);
    if (os::sys(SYS_mincore, begin, count * kPageSize, resident.data()) != 0) return;
    for (size_t first = 0, end = 0; first < count; first = end + 1) {
      for (end = first; end < count && (resident[end] & 1) != 0;) ++end;
      if (end != first)
        os::sys(SYS_madvise, begin + first * kPageSize, (end - first) * kPageSize, MADV_POPULATE_READ);
    }
  }
}

long take_lock(const Mapping& mapping, ByteRange place) {
  has_locked = true;
  const long result = os::sys(SYS_mlock2, place.begin, place.size(), MLOCK_ONFAULT);
  // The kernel gives the same error for pages without access, but has locked those.
  if (result != 0 && (result != -ENOMEM || mapping.real_protection() != PROT_NONE)) return result;
  if (self.index != kMainThread && thread_table[kMainThread].live()) return 0;
  if (mapping.advice.lock == Advice::kLocked) {
    os::sys(SYS_mlock, place.begin, place.size());
  } else if (mapping.backing == Backing::kMemfd || mapping.backing == Backing::kForeign) {
    map_existing_pages(mapping, place);
  }
  return 0;
}

void give_hints_and_policy(const Advice& advice, ByteRange place) {
  for (const HintKind& kind : kHintKinds) {
    if ((advice.hints & kind.hint) != 0) os::sys(SYS_madvise, place.begin, place.size(), kind.giving);
  }
  if (advice.policy != MPOL_DEFAULT)
    os::sys(SYS_mbind, place.begin, place.size(), advice.policy, &advice.nodes, 8 * sizeof advice.nodes + 1,
            0);
}

}  // namespace

long give_advice(const Mapping& mapping) {
  if (mapping.advice == Advice{}) return 0;
  const ByteRange place = place_of(mapping);
  give_hints_and_policy(mapping.advice, place);
  return mapping.advice.lock != Advice::kUnlocked ? take_lock(mapping, place) : 0;
}

long replace_advice(const Mapping& mapping) {
  const ByteRange place = place_of(mapping);
  // The layer above keeps its sparse memory out of core dumps.
  const int kept = mapping.advice.hints | (mapping.backing == Backing::kForeign ? Advice::kNoDump : 0);
  for (const HintKind& kind : kHintKinds) {
    if ((kept & kind.hint) == 0 && kind.undoing != kCannotBeUndone)
      os::sys(SYS_madvise, place.begin, place.size(), kind.undoing);
  }
  if (mapping.advice.lock == Advice::kUnlocked && has_locked) os::sys(SYS_munlock, place.begin, place.size());
  return give_advice(mapping);
}

bool may_lock(size_t size) {
  const long place = os::sys(SYS_mmap, 0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  if (!os::failed(place)) os::sys(SYS_munmap, place, size);
  return place != -EAGAIN && place != -EPERM;
}

std::optional<Advice> advised(Advice advice, int argument) {
  bool is_lasting = true;
  switch (argument) {
    case MADV_DONTFORK:
    case MADV_DOFORK: advice.drop_on_fork = argument == MADV_DONTFORK; break;
    case MADV_WIPEONFORK:
    case MADV_KEEPONFORK: advice.wipe_on_fork = argument == MADV_WIPEONFORK; break;
    default: is_lasting = false;
  }
  for (const HintKind& kind : kHintKinds) {
    if (argument == kind.giving) advice.hints = (advice.hints & ~kind.excluded) | kind.hint;
    if (argument == kind.undoing) advice.hints &= ~kind.hint;
    is_lasting |= argument == kind.giving || argument == kind.undoing;
  }
  return is_lasting ? std::optional(advice) : std::nullopt;
}

Advice parse_advice(std::string_view flags) {
  Advice advice;
  while (!flags.empty()) {
    const std::string_view flag = os::take_until(flags, ' ');
    for (const HintKind& kind : kHintKinds) advice.hints |= flag == kind.flag ? kind.hint : 0;
    if (flag == "lo") advice.lock = Advice::kLocked;
    if (flag == "lf") advice.lock = Advice::kLockedOnFault;
    advice.wipe_on_fork |= flag == "wf";
    advice.drop_on_fork |= flag == "dc";
    advice.is_sealed |= flag == "sl";
  }
  return advice;
}

// A new page tells what the kernel does with new pages.
void adopt_future_lock() {
  const long page =
      os::sys(SYS_mmap, 0, kPageSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (os::failed(page)) return;
  uint8_t resident = 0;
  os::sys(SYS_mincore, page, kPageSize, &resident);
  if (os::sys(SYS_madvise, page, kPageSize, MADV_DONTNEED) == -EINVAL)
    future_lock = (resident & 1) != 0 ? Advice::kLocked : Advice::kLockedOnFault;
  os::sys(SYS_munmap, page, kPageSize);
  if (future_lock != Advice::kUnlocked) os::sys(SYS_munlockall);
}

void inherit_locks() {
  if (!has_locked || std::exchange(locking_process, self.thread->pid) == self.thread->pid) return;
  ByteRange stretch;
  const auto lock_stretch = [&] {
    if (!stretch.empty()) os::sys(SYS_mlock2, stretch.begin, stretch.size(), MLOCK_ONFAULT);
  };
  for (const Mapping& entry : mappings.all()) {
    if (entry.advice.lock == Advice::kUnlocked) continue;
    const ByteRange place = place_of(entry);
    if (place.begin != stretch.end) {
      lock_stretch();
      stretch.begin = place.begin;
    }
    stretch.end = place.end;
  }
  lock_stretch();
}

long restore_advice() {
  for (const Mapping& entry : mappings.all()) {
    if (const long result = entry.is_mapped() ? give_advice(entry) : 0; result != 0) return result;
  }
  return 0;
}

void hand_back_advice(const Mapping& mapping) {
  const auto [begin, end] = mapping.range;
  give_hints_and_policy(mapping.advice, mapping.range);
  if (mapping.advice.wipe_on_fork) os::sys(SYS_madvise, begin, end - begin, MADV_WIPEONFORK);
  if (mapping.advice.is_sealed) os::sys(number::kMseal, begin, end - begin, 0);
}

}  // namespace nv::process
