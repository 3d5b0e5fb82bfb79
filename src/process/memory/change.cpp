#include "process/memory/change.h"

#include <sys/shm.h>

#include "os/text.h"
#include "process/memory/address_space.h"
#include "process/memory/held_files.h"
#include "process/safepoint.h"

namespace nv::process {

constinit os::Immortal<os::File> memfd;
constinit MappingTable mappings;
constinit std::atomic<bool> zone_in_use{false};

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

void apply_if_new(const Mapping& entry) {
  long result = 0;
  if (entry.mapped_at > seen) {
    result = apply_mapping(entry);
  } else if (entry.protected_at > seen && entry.is_mapped()) {
    result = os::sys(SYS_mprotect, entry.range.begin, entry.range.size(), entry.real_protection());
  }
  if (os::failed(result)) {
    os::fatal("cannot repeat another thread's mapping at ", os::Hex{entry.range.begin},
              " (see vm.max_map_count and ulimit -v): ", os::Errno{result});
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
  if (target - seen > recent.size()) {
    std::ranges::for_each(mappings.all(), apply_if_new);
  } else {
    std::array<ByteRange, recent.size()> changed;
    const std::span ranges(changed.data(), target - seen);
    for (size_t i = 0; i < ranges.size(); ++i) ranges[i] = recent[(target - i) % recent.size()];
    std::ranges::sort(ranges, {}, &ByteRange::begin);
    Address done = 0;
    for (const ByteRange& range : ranges) {
      for (const Mapping& entry : mappings.overlapping(range)) {
        if (entry.range.end > done) apply_if_new(entry);
        done = std::max(done, entry.range.end);
      }
    }
  }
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
      if (!thread.live() || thread.mappings_seen >= stamp) continue;
      if (sleepers_too) interrupt(thread);
      if (sleepers_too || poke(thread)) follow = false;
    }
    return follow;
  };
  // A thread that goes to sleep on the fast path does not say so, hence the short waits.
  while (!progress.wait_until(all_follow, 200us)) {
  }
  uint64_t known = reached_everyone;
  while (known < stamp && !reached_everyone.compare_exchange_weak(known, stamp)) {
  }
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

uint64_t own_mappings_seen() { return seen; }

uint64_t seen_by_everyone() {
  uint64_t oldest = latest;
  for (const Thread& thread : all_threads()) {
    if (thread.live()) oldest = std::min(oldest, thread.mappings_seen.load());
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
    if (!old.is_mapped() || old.protection == PROT_NONE || looks_the_same) continue;
    last_removal = mapping.mapped_at;
    if (removal == Removal::kStrict || !in_memfd) awaited_ = last_strict_removal = mapping.mapped_at;
  }
  // New memory is cleared as well, in case a thread wrote to the old while its removal was on the way.
  if (!keep_contents && (used_memfd || mapping.backing == Backing::kMemfd)) memfd->zero(mapping.range);
  if (mapping.defers_writes()) has_deferred_writes = true;
  mappings.put(mapping);
}

void AddressSpaceChange::record_protection(Mapping& entry, int protection, bool copy_on_write) {
  const int before = entry.real_protection();
  entry.protection = static_cast<uint8_t>(protection);
  entry.copy_on_write = copy_on_write;
  entry.protected_at = stamp(entry.range);
  if (entry.defers_writes()) has_deferred_writes = true;
  if ((before & ~entry.real_protection()) != 0) awaited_ = last_removal = last_strict_removal = entry.protected_at;
}

void reset_address_space() {
  memfd->forget();
  mappings.clear();
  table_lock.reset();
  latest = reached_everyone = seen = last_removal = last_strict_removal = 0;
  has_deferred_writes = zone_in_use = false;
  forget_held_files();
}

}  // namespace nv::process
