#include "commit/regions/abandoned.h"

#include "commit/private/publisher.h"
#include "commit/private/region_starts.h"
#include "commit/regions/ignored_locks.h"
#include "commit/regions/regions.h"
#include "commit/regions/watch.h"
#include "commit/shared/writers.h"
#include "commit/working_copy.h"
#include "process/life/robust_list.h"
#include "store/checksum.h"

namespace nv::commit {

constinit std::atomic<Duration> abandoned_since{};

namespace {

constexpr Key kAbandonedKey = key_of_thread(Dependence::kAbandoned);

// It comes before the log's lock.
constinit os::Lock abandoned_lock;
constinit std::array<Address, 65536> unrepaired{};
constinit size_t unrepaired_count = 0;
constinit os::Text first_abandoned;

std::span<Address> unrepaired_mutexes() { return std::span(unrepaired).first(unrepaired_count); }

void await_repair_of(Address mutex) {
  if (std::ranges::count(unrepaired_mutexes(), mutex) != 0) return;
  if (unrepaired_count == unrepaired.size())
    os::fatal("more than ", unrepaired.size(),
              " robust mutexes guard updates that dead threads left half done");
  unrepaired[unrepaired_count++] = mutex;
}

// The thread's slot will go to another, so a region of no thread's stays open in place of its own.
void keep_region_open() {
  release(kNoKey, Then::kStaysOpen);
  {
    const LogGuard guard;
    if (!dependence.is_open(Dependence::kAbandoned))
      dependence.open(Dependence::kAbandoned, kAbandonedKey, redo_log().tail());
    dependence.pass(kAbandonedKey, key_of_thread(self.index));
  }
  pass_dependence_to_held_locks();
}

// Needs a turn.
void end_abandoned_region() {
  os::ScopedArray<store::RegionId> regions;
  dependence.list(kAbandonedKey, Dependence::kAbandoned, regions);
  const size_t size = redo_log().append(store::RecordKind::kRegionEnd, {regions.begin(), regions.size()},
                                        {{}, store::checksum({}), log_reach});
  dependence.note_record(kAbandonedKey, Dependence::kAbandoned, size, true);
  dependence.end(Dependence::kAbandoned, kAbandonedKey);
}

// Each of the two regions comes to depend on the other.
void join_abandoned_region(bool is_last) {
  const Key own = key_of_thread(self.index);
  {
    const LogGuard guard;
    publisher.open_region();
    dependence.pass(kAbandonedKey, own);
    dependence.pass(own, kAbandonedKey);
    if (is_last) end_abandoned_region();
  }
  regions_ended.notify();
  // The region is no longer empty, even if the repair has nothing to write.
  forget_region_start();
  watch_next_unlock();
}

}  // namespace

bool abandon_update() {
  const os::Locked locked(abandoned_lock);
  bool holds_any = false;
  process::for_each_robust_mutex([&](Address mutex) {
    if (is_ignored(at(mutex))) return;
    await_repair_of(mutex);
    holds_any = true;
  });
  if (!holds_any) return false;
  if (!has_abandoned_update()) {
    first_abandoned = {};
    describe_region_of(*self.thread, first_abandoned);
    abandoned_since = os::now();
  }
  if (policy == Policy::kPrivate) keep_region_open();
  return true;
}

void take_over_update(const void* mutex) {
  process::in_runtime([&] {
    const os::Locked locked(abandoned_lock);
    const std::span mutexes = unrepaired_mutexes();
    const auto found = std::ranges::find(mutexes, address_of(mutex));
    if (found == mutexes.end()) return;
    *found = mutexes.back();
    --unrepaired_count;
    if (policy == Policy::kPrivate) {
      ensure_view();
      join_abandoned_region(unrepaired_count == 0);
    } else {
      note_write();
    }
    if (unrepaired_count == 0) abandoned_since = 0ns;
  });
}

void describe_abandoned_update(os::Text& text) {
  const os::Locked locked(abandoned_lock);
  text.add(first_abandoned, ", and has died in the middle of an update that nobody has repaired");
}

void forget_abandoned_updates() {
  abandoned_lock.reset();
  unrepaired_count = 0;
  abandoned_since = 0ns;
}

}  // namespace nv::commit
