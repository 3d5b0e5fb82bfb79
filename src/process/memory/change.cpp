#include "process/memory/change.h"

#include <sys/shm.h>

#include <span>

#include "os/atomic.h"
#include "os/text.h"
#include "process/life/parking.h"
#include "process/memory/address_space.h"
#include "process/memory/advice.h"
#include "process/memory/calls/overcommit.h"
#include "process/memory/files/file_handles.h"
#include "process/memory/files/held_files.h"
#include "process/memory/rings/rings.h"
#include "process/memory/stack_clearing.h"
#include "process/memory/table_copy.h"
#include "process/memory/uninherited.h"
#include "process/safepoint.h"

namespace nv::process {

NV_SHARED_STATE(os::Immortal<os::File>, memfd, /*fork=*/os::kReset, /*resume=*/os::kKept);
NV_SHARED_STATE(MappingTable, mappings, /*fork=*/&MappingTable::clear, /*resume=*/os::kKept);
NV_SHARED_STATE(std::atomic<bool>, zone_in_use, /*fork=*/os::kReset, /*resume=*/os::kKept);
NV_SHARED_STATE(std::atomic<AccessServer*>, segment_server, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

constexpr size_t kRecent = 512;

// The numbers are the stamps of changes.
struct History {
  os::Lock table_lock;
  std::atomic<uint64_t> latest;
  // Where the last changes were, so that a thread that is not far behind need not read the whole table.
  std::array<ByteRange, kRecent> recent;
  uint64_t last_removal;
  uint64_t last_strict_removal;
  std::atomic<uint64_t> reached_everyone;  // No running thread is behind this.
  uint64_t last_handle;
  size_t deferred_bytes;
  std::atomic<uint64_t> seen_by_main;  // Of world_changes.
};
NV_SHARED_STATE(History, history, /*fork=*/os::kReset, /*resume=*/os::kKept);

struct OwnHistory {
  uint64_t seen;
  volatile bool holds_lock;
};
NV_THREAD_STATE(OwnHistory, own_history, /*fork=*/os::kReset, /*resume=*/os::kKept);

void check_repeated(const Mapping& entry, long result) {
  if (!os::failed(result)) return;
  os::fatal("cannot repeat another thread's mapping at ", os::Hex{entry.range.begin},
            " (see vm.max_map_count and ulimit -v): ", os::Errno{result});
}

// Applies entries in ascending order, with one mmap for each stretch of the memfd.
class Follower {
 public:
  void follow(const Mapping& entry) {
    if (entry.range.end <= done_) return;
    done_ = entry.range.end;
    if (entry.mapped_at <= own_history.seen) return amend(entry);
    if (entry.backing == Backing::kHandle) return;
    if (entry.is_ring) {
      rings_ = {rings_.empty() ? entry.range.begin : rings_.begin, entry.range.end};
    } else if (continues_stretch(entry)) {
      waiting_.range.end = entry.range.end;
    } else {
      flush();
      waiting_ = entry;
    }
  }

  // Rings come last, since placing one relies on the gaps being as the table has them.
  void finish() {
    flush();
    for (const Mapping& entry : mappings.overlapping(rings_)) {
      if (entry.is_ring && entry.mapped_at > own_history.seen) check_repeated(entry, apply_mapping(entry));
    }
  }

 private:
  static void amend(const Mapping& entry) {
    if (!entry.is_mapped()) return;
    if (entry.protected_at > own_history.seen)
      check_repeated(entry,
                     os::sys(SYS_mprotect, entry.range.begin, entry.range.size(), entry.real_protection()));
    if (entry.advised_at > own_history.seen) replace_advice(entry);
  }

  bool continues_stretch(const Mapping& entry) const {
    return entry.backing == Backing::kMemfd && waiting_.backing == Backing::kMemfd &&
           entry.range.begin == waiting_.range.end && entry.real_protection() == waiting_.real_protection() &&
           entry.advice == waiting_.advice;
  }

  void flush() const {
    if (!waiting_.range.empty()) check_repeated(waiting_, apply_mapping(waiting_));
  }

  Mapping waiting_;
  ByteRange rings_;
  Address done_ = 0;
};

// A handle is made from a mapping that a later change may remove.
void follow_handles() {
  for (const Mapping& entry : mappings.overlapping(kHandleZone)) {
    if (entry.backing == Backing::kHandle && entry.mapped_at > own_history.seen)
      check_repeated(entry, apply_mapping(entry));
  }
}

void follow_changes_until(uint64_t target) {
  if (history.last_handle > own_history.seen) follow_handles();
  std::array<ByteRange, kRecent> changed{ByteRange{0, UINTPTR_MAX}};
  std::span ranges(changed.data(), 1);
  if (target - own_history.seen <= kRecent) {
    ranges = {changed.data(), target - own_history.seen};
    for (size_t i = 0; i < ranges.size(); ++i) ranges[i] = history.recent[(target - i) % kRecent];
    std::ranges::sort(ranges, {}, &ByteRange::begin);
  }
  Follower follower;
  for (const ByteRange& range : ranges) {
    for (const Mapping& entry : mappings.overlapping(range)) follower.follow(entry);
  }
  follower.finish();
}

void publish_seen(uint64_t stamp) {
  own_history.seen = stamp;
  self.thread->mappings_seen = stamp;
}

void lock_and_catch_up() {
  own_history.holds_lock = true;
  history.table_lock.lock();
  const uint64_t target = history.latest;
  if (target == own_history.seen) return;
  follow_changes_until(target);
  publish_seen(target);
  progress.notify();
}

void unlock() {
  history.table_lock.unlock();
  own_history.holds_lock = false;
}

void await_threads(uint64_t stamp, bool sleepers_too) {
  if (!sleepers_too && history.reached_everyone >= stamp) return;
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
  os::raise_to(history.reached_everyone, stamp);
}

void discount_entry(const Mapping& mapping) {
  end_use_of_file(mapping);
  end_promise(mapping);
  if (mapping.defers_writes()) history.deferred_bytes -= mapping.range.size();
}

long map_held_file(const Mapping& mapping) {
  const os::File& file = held_file(mapping.source);
  if (!file.is_open()) return map_from_handle(mapping);
  if (mapping.is_ring) return map_ring_in_place(mapping, file);
  const int shared = (mapping.flags & MAP_SYNC) != 0 ? MAP_SHARED_VALIDATE : MAP_SHARED;
  const int flags = (mapping.copy_on_write ? MAP_PRIVATE : shared) | MAP_FIXED | mapping.flags;
  return file.map(mapping.range.begin, mapping.range.size(), mapping.real_protection(), flags,
                  mapping.offset);
}

long map_entry(const Mapping& mapping) {
  const auto [begin, end] = mapping.range;
  const int protection = mapping.real_protection();
  switch (mapping.backing) {
    case Backing::kNone: return os::sys(SYS_munmap, begin, end - begin);
    case Backing::kMemfd: return memfd->map(begin, end - begin, protection, MAP_SHARED | MAP_FIXED, begin);
    case Backing::kFile: return map_held_file(mapping);
    case Backing::kHandle: return make_handle(mapping.offset, begin);
    case Backing::kForeign: return 0;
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

}  // namespace

void count_entry(const Mapping& mapping) {
  note_use_of_file(mapping);
  note_promise(mapping);
  if (!mapping.defers_writes()) return;
  history.deferred_bytes += mapping.range.size();
  has_deferred_writes = true;
}

long apply_mapping(const Mapping& mapping) {
  const long result = map_entry(mapping);
  if (!os::failed(result) && mapping.is_mapped()) give_advice(mapping);
  return result;
}

void await_chosen_threads(uint64_t stamp, bool (*is_chosen)(const Thread&), size_t among_first) {
  const auto all_follow = [&] {
    catch_up_mappings();
    bool follow = true;
    for (Thread& thread : all_threads().first(std::min(among_first, all_threads().size()))) {
      if (!is_chosen(thread) || !thread.live() || thread.mappings_seen >= stamp) continue;
      interrupt(thread);
      follow = false;
    }
    return follow;
  };
  while (!progress.wait_until(all_follow, 200us)) {
  }
}

void note_safepoint(uint64_t changes) {
  if (self.index == kMainThread) history.seen_by_main = changes;
}

void await_main_safepoint() {
  Thread& main = thread_table[kMainThread];
  const uint64_t changes = ++world_changes;
  const Blocked blocked;
  for (; main.live() && history.seen_by_main < changes; os::sleep_for(100us)) interrupt(main);
}

bool catch_up_mappings() {
  bool changed = false;
  // A thread that is interrupted with the lock catches up when it lets go.
  while (!own_history.holds_lock && history.latest.load() != own_history.seen) {
    lock_and_catch_up();
    unlock();
    changed = true;
  }
  return changed;
}

void spread_mappings() { AddressSpaceChange().await_everyone(); }

void end_stale_mappings() {
  spread_mappings();
  const uint64_t stamp = own_history.seen;
  const auto is_ending = [stamp](const Thread& thread) {
    return thread.life == Life::kExited && thread.mappings_seen < stamp;
  };
  const Blocked blocked;
  while (std::ranges::any_of(all_threads().subspan(1), is_ending)) os::sleep_for(100us);
}

void guard_stack(Address pointer) {
  const AddressSpaceChange change;
  if (self.index != kMainThread) forget_submitter(self.index);
  replace_uninherited();
  inherit_locks();
  const Entries below = mappings.overlapping({0, pointer});
  for (auto entry = below.end(); entry != below.begin() && (--entry)->mapped_at == below.back().mapped_at;) {
    if (!entry->is_stack || entry->protection != PROT_NONE) continue;
    os::sys(SYS_mprotect, entry->range.begin, entry->range.size(), PROT_NONE);
    return;
  }
}

bool holds_table_lock() { return own_history.holds_lock; }

uint64_t own_mappings_seen() { return own_history.seen; }

uint64_t seen_by_everyone() {
  uint64_t oldest = history.latest;
  for (const Thread& thread : all_threads()) {
    const Life life = thread.life;
    if (life == Life::kLive || life == Life::kParked) oldest = std::min(oldest, thread.mappings_seen.load());
  }
  return oldest;
}

AddressSpaceChange::AddressSpaceChange() { lock_and_catch_up(); }

AddressSpaceChange::~AddressSpaceChange() {
  if (has_replaced_file_) close_unused_files(*this);
  if (history.deferred_bytes == 0 && has_deferred_writes) has_deferred_writes = false;
  const uint64_t last = own_history.seen;
  unlock();
  catch_up_mappings();
  if (everyone_ || (first_process_ && !thread_table[kMainThread].live())) {
    if (last != 0) await_threads(last, true);
    return;
  }
  if (awaited_ != 0) await_threads(awaited_, false);
  if (first_process_)
    await_chosen_threads(
        last, [](const Thread&) { return true; }, 1);
  if (gives_access_) note_addition(last);
}

uint64_t AddressSpaceChange::stamp(ByteRange range) {
  const uint64_t next = history.latest + 1;
  history.recent[next % kRecent] = range;
  publish_seen(history.latest = next);
  ++world_changes;
  // A removal that is still on its way to some thread must arrive before its addresses are used again.
  awaited_ = std::max(awaited_, history.last_strict_removal);
  return next;
}

void AddressSpaceChange::await_lazy_removals() { awaited_ = std::max(awaited_, history.last_removal); }

void AddressSpaceChange::record(Mapping mapping, Removal removal, bool keep_contents) {
  mapping.mapped_at = stamp(mapping.range);
  gives_access_ |= mapping.is_mapped();
  if (mapping.backing == Backing::kHandle) history.last_handle = mapping.mapped_at;
  count_entry(mapping);
  bool used_memfd = false;
  bool is_stack = mapping.is_stack;
  for (const Mapping& old : mappings.overlapping(mapping.range)) {
    has_replaced_file_ |= old.holds_file();
    discount_entry(old.part(mapping.range));
    const bool in_memfd = old.backing == Backing::kMemfd;
    used_memfd |= in_memfd;
    is_stack |= old.is_stack;
    const bool looks_the_same = in_memfd && mapping.backing == Backing::kMemfd &&
                                (old.real_protection() & ~mapping.real_protection()) == 0;
    if (!old.is_mapped() || old.backing == Backing::kForeign) continue;
    if (old.real_protection() == PROT_NONE || looks_the_same) continue;
    history.last_removal = mapping.mapped_at;
    if (removal == Removal::kStrict || !in_memfd) awaited_ = history.last_strict_removal = mapping.mapped_at;
  }
  // New memory is cleared as well, in case a thread wrote to the old while its removal was on the way.
  if (!keep_contents && (used_memfd || mapping.backing == Backing::kMemfd))
    is_stack ? clear_stack(mapping.range) : memfd->zero(mapping.range);
  first_process_ |= mapping.advice.lock != Advice::kUnlocked;
  mappings.put(mapping);
}

void AddressSpaceChange::record_protection(Mapping& entry, const Mapping& wanted) {
  const int before = entry.real_protection();
  count_entry(wanted);
  discount_entry(entry);
  entry = wanted;
  entry.protected_at = stamp(entry.range);
  gives_access_ |= (entry.real_protection() & ~before) != 0;
  if ((before & ~entry.real_protection()) != 0)
    awaited_ = history.last_removal = history.last_strict_removal = entry.protected_at;
}

void AddressSpaceChange::record_arrival(Mapping& entry) {
  const uint64_t awaited = awaited_;
  entry.is_withheld = false;
  entry.protected_at = stamp(entry.range);
  awaited_ = awaited;
}

void AddressSpaceChange::record_advice(Mapping& entry, const Advice& wanted) {
  first_process_ |= entry.advice.lock != Advice::kUnlocked || wanted.lock != Advice::kUnlocked;
  entry.advice = wanted;
  entry.advised_at = stamp(entry.range);
}

bool try_to_copy_entries(bool (*is_chosen)(const Mapping&), os::Array<Mapping>& copies) {
  if (!history.table_lock.try_lock_for(1ms)) return false;
  for (const Mapping& entry : mappings.all()) {
    if (is_chosen(entry)) copies.push_back(entry);
  }
  history.table_lock.unlock();
  return true;
}

void unlock_copied_table() { history.table_lock.reset(); }

}  // namespace nv::process
