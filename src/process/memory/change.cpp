#include "process/memory/change.h"

#include <sys/shm.h>

#include "os/atomic.h"
#include "os/immortal.h"
#include "os/text.h"
#include "process/life/parking.h"
#include "process/memory/address_space.h"
#include "process/memory/held_files.h"
#include "process/safepoint.h"

namespace nv::process {

constinit os::Immortal<os::File> memfd;
constinit MappingTable mappings;
constinit std::atomic<bool> zone_in_use{false};
constinit std::atomic<bool> vault_zone_in_use{false};

namespace {

constinit os::Lock table_lock;
constinit std::atomic<uint64_t> latest{0};
// Where the last changes were, so that a thread that is not far behind need not read the whole table.
constinit std::array<ByteRange, 64> recent{};
constinit uint64_t last_removal = 0;
constinit uint64_t last_strict_removal = 0;
// No running thread is behind this.
constinit std::atomic<uint64_t> reached_everyone{0};

NV_PER_THREAD uint64_t seen = 0;
NV_PER_THREAD volatile bool holding_lock = false;

// Applies entries in ascending order, with one mmap for each stretch of the memfd.
class Follower {
 public:
  Follower() = default;
  ~Follower() { flush(); }
  Follower(const Follower&) = delete;
  Follower& operator=(const Follower&) = delete;

  void follow(const Mapping& entry) {
    if (entry.range.end <= done_) return;
    done_ = entry.range.end;
    if (entry.mapped_at <= seen) {
      if (entry.protected_at <= seen || !entry.is_mapped()) return;
      return check(entry,
                   os::sys(SYS_mprotect, entry.range.begin, entry.range.size(), entry.real_protection()));
    }
    if (entry.backing == Backing::kMemfd && waiting_.backing == Backing::kMemfd &&
        entry.range.begin == waiting_.range.end && entry.real_protection() == waiting_.real_protection()) {
      waiting_.range.end = entry.range.end;
    } else {
      flush();
      waiting_ = entry;
    }
  }

 private:
  void flush() const {
    if (!waiting_.range.empty()) check(waiting_, apply_mapping(waiting_));
  }
  static void check(const Mapping& entry, long result) {
    if (!os::failed(result)) return;
    os::fatal("cannot repeat another thread's mapping at ", os::Hex{entry.range.begin},
              " (see vm.max_map_count and ulimit -v): ", os::Errno{result});
  }

  Mapping waiting_;
  Address done_ = 0;
};

void follow_changes_until(uint64_t target) {
  std::array<ByteRange, recent.size()> changed{ByteRange{0, UINTPTR_MAX}};
  std::span ranges(changed.data(), 1);
  if (target - seen <= recent.size()) {
    ranges = {changed.data(), target - seen};
    for (size_t i = 0; i < ranges.size(); ++i) ranges[i] = recent[(target - i) % recent.size()];
    std::ranges::sort(ranges, {}, &ByteRange::begin);
  }
  Follower follower;
  for (const ByteRange& range : ranges) {
    for (const Mapping& entry : mappings.overlapping(range)) follower.follow(entry);
  }
}

void publish_seen(uint64_t stamp) {
  seen = stamp;
  self.thread->mappings_seen = stamp;
}

void lock_and_catch_up() {
  holding_lock = true;
  table_lock.lock();
  const uint64_t target = latest;
  if (target == seen) return;
  follow_changes_until(target);
  publish_seen(target);
  progress.notify();
}

void unlock() {
  table_lock.unlock();
  holding_lock = false;
}

void await_threads(uint64_t stamp, bool sleepers_too) {
  if (!sleepers_too && reached_everyone >= stamp) return;
  const auto all_follow = [&] {
    // Another thread may be waiting for this one in the same way, and this one's pokes may be blocked.
    catch_up_mappings();
    bool follow = true;
    for (Thread& thread : all_threads()) {
      if (thread.mappings_seen >= stamp) continue;
      if (sleepers_too) dismiss(thread);
      if (!thread.live() && !(sleepers_too && thread.life == Life::kParked)) continue;
      if (sleepers_too) interrupt(thread);
      if (sleepers_too || poke(thread)) follow = false;
    }
    return follow;
  };
  // A thread that goes to sleep on the fast path does not say so, hence the short waits.
  while (!progress.wait_until(all_follow, 200us)) {
  }
  os::raise_to(reached_everyone, stamp);
}

}  // namespace

long apply_mapping(const Mapping& mapping) {
  const auto [begin, end] = mapping.range;
  const int protection = mapping.real_protection();
  switch (mapping.backing) {
    case Backing::kNone: return os::sys(SYS_munmap, begin, end - begin);
    case Backing::kMemfd: return memfd->map(begin, end - begin, protection, MAP_SHARED | MAP_FIXED, begin);
    case Backing::kFile:
      return held_file(mapping.source)
          .map(begin, end - begin, protection, MAP_FIXED | (mapping.copy_on_write ? MAP_PRIVATE : MAP_SHARED),
               mapping.offset);
    case Backing::kSysV:
      if (mapping.offset == 0) {
        const int flags = SHM_REMAP | ((protection & PROT_WRITE) != 0 ? 0 : SHM_RDONLY);
        const long result = os::sys(SYS_shmat, mapping.source, begin, flags);
        if (os::failed(result)) return result;
      }
      break;
    case Backing::kInherited: break;
  }
  return os::sys(SYS_mprotect, begin, end - begin, protection);
}

bool catch_up_mappings() {
  bool changed = false;
  // A thread that is interrupted with the lock catches up when it lets go.
  while (!holding_lock && latest.load() != seen) {
    lock_and_catch_up();
    unlock();
    changed = true;
  }
  return changed;
}

void spread_mappings() { AddressSpaceChange().await_everyone(); }

void guard_stack(Address pointer) {
  const AddressSpaceChange change;
  const std::span<Mapping> below = mappings.overlapping({0, pointer});
  for (auto entry = below.rbegin(); entry != below.rend() && entry->mapped_at == below.back().mapped_at;
       ++entry) {
    if (!entry->is_stack || entry->protection != PROT_NONE) continue;
    os::sys(SYS_mprotect, entry->range.begin, entry->range.size(), PROT_NONE);
    return;
  }
}

uint64_t own_mappings_seen() { return seen; }

uint64_t seen_by_everyone() {
  uint64_t oldest = latest;
  for (const Thread& thread : all_threads()) {
    const Life life = thread.life;
    if (life == Life::kLive || life == Life::kParked) oldest = std::min(oldest, thread.mappings_seen.load());
  }
  return oldest;
}

AddressSpaceChange::AddressSpaceChange() { lock_and_catch_up(); }

AddressSpaceChange::~AddressSpaceChange() {
  const uint64_t stamp = everyone_ ? seen : awaited_;
  unlock();
  catch_up_mappings();
  if (stamp != 0) await_threads(stamp, everyone_);
}

uint64_t AddressSpaceChange::stamp(ByteRange range) {
  const uint64_t next = latest + 1;
  recent[next % recent.size()] = range;
  publish_seen(latest = next);
  ++world_changes;
  // A removal that is still on its way to some thread must arrive before its addresses are used again.
  awaited_ = std::max(awaited_, last_strict_removal);
  return next;
}

void AddressSpaceChange::await_lazy_removals() { awaited_ = std::max(awaited_, last_removal); }

void AddressSpaceChange::record(Mapping mapping, Removal removal, bool keep_contents) {
  mapping.mapped_at = stamp(mapping.range);
  bool used_memfd = false;
  for (const Mapping& old : mappings.overlapping(mapping.range)) {
    const bool in_memfd = old.backing == Backing::kMemfd;
    used_memfd |= in_memfd;
    const bool looks_the_same = in_memfd && mapping.backing == Backing::kMemfd &&
                                (old.real_protection() & ~mapping.real_protection()) == 0;
    if (!old.is_mapped() || old.real_protection() == PROT_NONE || looks_the_same) continue;
    last_removal = mapping.mapped_at;
    if (removal == Removal::kStrict || !in_memfd) awaited_ = last_strict_removal = mapping.mapped_at;
  }
  // New memory is cleared as well, in case a thread wrote to the old while its removal was on the way.
  if (!keep_contents && (used_memfd || mapping.backing == Backing::kMemfd)) memfd->zero(mapping.range);
  if (mapping.defers_writes()) has_deferred_writes = true;
  mappings.put(mapping);
}

void AddressSpaceChange::record_protection(Mapping& entry, const Mapping& wanted) {
  const int before = entry.real_protection();
  entry = wanted;
  entry.protected_at = stamp(entry.range);
  if (entry.defers_writes()) has_deferred_writes = true;
  if ((before & ~entry.real_protection()) != 0)
    awaited_ = last_removal = last_strict_removal = entry.protected_at;
}

void unlock_copied_table() { table_lock.reset(); }

void reset_address_space() {
  memfd->forget();
  mappings.clear();
  latest = reached_everyone = seen = last_removal = last_strict_removal = 0;
  has_deferred_writes = zone_in_use = vault_zone_in_use = false;
  forget_held_files();
}

}  // namespace nv::process
