#include "commit/regions/regions.h"

#include "commit/regions/ignored_locks.h"
#include "commit/regions/region_log.h"
#include "commit/regions/watch.h"
#include "commit/substitute.h"
#include "commit/succession/heir.h"

namespace nv::commit {
namespace {

constexpr Duration kLongestHoldForChain = 20ms;
constexpr Duration kLongestHoldForCommit = 1s;
constexpr char kExplicitRegion = 0;
constexpr char kCutShort = 0;

bool is_quiescing() {
  return held->depth <= own_region.depth_at_exit &&
         self.thread->counters[Counter::kRegions] == own_region.regions_before_exit;
}

std::span<std::atomic<const void*>> listed(HeldLocks& locks) {
  return {locks.locks, std::min<size_t>(locks.depth, HeldLocks::kListed)};
}

bool is_listed(const void* lock) {
  return std::ranges::any_of(listed(*held), [&](const auto& each) { return each == lock; });
}

void add_own(const void* lock) {
  const uint32_t depth = held->depth;
  if (depth < HeldLocks::kListed) held->locks[depth].store(lock, std::memory_order_relaxed);
  held->depth.store(depth + 1, std::memory_order_release);
}

// Returns false if it is not listed.
[[gnu::noinline]] bool drop_from_list(const void* lock) {
  const std::span locks = listed(*held);
  const bool overflowed = held->depth > HeldLocks::kListed;
  const auto find = [&](const void* wanted) { return std::find(locks.rbegin(), locks.rend(), wanted); };
  auto found = find(lock);
  if (found == locks.rend()) found = find(nullptr);
  if (found == locks.rend() && !overflowed) return false;
  if (found != locks.rend())
    found->store(overflowed ? nullptr : locks.back().load(), std::memory_order_release);
  return true;
}

bool remove_own(const void* lock) {
  const uint32_t top = held->depth.load(std::memory_order_relaxed) - 1;
  const bool is_last = top < HeldLocks::kListed && held->locks[top].load(std::memory_order_relaxed) == lock;
  if (!is_last && !drop_from_list(lock)) return false;
  held->depth.store(top, std::memory_order_release);
  if (!in_region()) process::count(Counter::kRegions);
  return true;
}

// The owner fills a gap from the top before it lowers the top, so a search downwards cannot miss a lock.
void credit_locker(const void* lock) {
  const os::Locked locked(all_regions.credit_lock);
  for (process::Thread& thread : process::all_threads()) {
    HeldLocks& other = all_regions.held_locks[thread.index()];
    const std::span locks = listed(other);
    const std::span credits(other.credits, other.credit_count.load());
    if (&other == held || std::count(locks.rbegin(), locks.rend(), lock) <= std::ranges::count(credits, lock))
      continue;
    other.credits[credits.size()] = lock;
    // Only the locker can end its region, and it may be asleep.
    if (++other.credit_count >= other.depth && page_policy->logs_releases) process::interrupt(thread);
    return;
  }
}

void release_object(const void* object) {
  if (has_releases())
    page_policy->release(key_of_object(object), in_region() ? Then::kStaysOpen : Then::kEnds);
}

// Does what needs no other thread. Returns whether SYNC=unlock has yet to be served.
bool begin_to_settle() {
  return !page_policy->finish_release() || (syncs_at_unlock() && has_volatile_copy());
}

// Nothing can read a heap without names again, so its program is neither kept waiting for long nor ended.
void serve_sync_at_unlock() {
  if (options.has_names) return acknowledge(kSyncAtUnlock);
  if (page_policy->log_finished_work(kSyncPatience) == -EBUSY) report_giving_up(std::nullopt);
}

void serve_owed_sync() {
  if (!std::exchange(own_region.owes_sync_at_end, false)) return;
  watch_unlocks();
  if (claim_store()) sync_thread();
}

void tell_observers() {
  write_observers.notify(&WriteObserver::left_region);
  if (!own_region.notifies_at_end) return;
  acknowledge(own_region.promise);
  own_region.promise = nullptr;
  own_region.notifies_at_end = false;
  watch_unlocks();
  write_observers.notify(&WriteObserver::region_ended);
}

void stop_holding_back() {
  all_regions.holds = 0;
  std::construct_at(&all_regions.let_go);
}

// A forked child's one thread becomes the main one, and keeps its locks.
void move_held_locks_to_main() {
  std::memmove(static_cast<void*>(&all_regions.held_locks[process::kMainThread]), held, sizeof *held);
  own_region = {};
}

}  // namespace

NV_SHARED_STATE(AllRegions, all_regions, /*fork=*/stop_holding_back, /*resume=*/os::kKept);
NV_THREAD_STATE(OwnRegion, own_region, /*fork=*/move_held_locks_to_main, /*resume=*/os::kKept);

void use_substitute(Substitute& chosen) {
  substitute = &chosen;
  held->is_substituted = true;
  set_holding_back(Hold::kForSubstitute, true);
}

bool is_programs_lock(const void* lock) {
  return lock != nullptr && lock != &kExplicitRegion && lock != &kCutShort;
}

bool is_caller_in_region() { return substitute != nullptr ? substitute->in_region() : in_region(); }

void apply_credits() {
  if (held->credit_count == 0) return;
  const process::RuntimeScope scope;
  const os::Locked locked(all_regions.credit_lock);
  for (const void* lock : std::span(held->credits, held->credit_count.load())) remove_own(lock);
  held->credit_count = 0;
}

Then what_release_does() {
  apply_credits();
  return in_region() ? Then::kStaysOpen : Then::kEnds;
}

void slow::wait_to_begin() {
  if (substitute != nullptr) return substitute->locking();
  if (self.busy == 0) wake_heir();
  if (in_region() || self.busy != 0) return;
  // An open region may need this thread, and the last commit does not let go to find out.
  const bool is_for_chain = page_policy->logs_releases;
  const bool is_brief = is_for_chain || is_last_commit_near();
  const auto free_to_begin = [] { return all_regions.holds == 0; };
  if (!all_regions.let_go.wait_until(free_to_begin,
                                     is_brief ? kLongestHoldForChain : kLongestHoldForCommit) &&
      is_for_chain) {
    process::in_runtime(stop_hastening);
  }
}

void slow::locked(const void* lock, const void* caller) {
  if (is_ignored(lock)) return;
  if (substitute != nullptr) return substitute->locked(lock);
  if (held->credit_count != 0) {
    apply_credits();
    if (!in_region()) releasing(nullptr);
  }
  add_own(lock);
  entered(lock, caller);
}

void slow::entered(const void* lock, const void* caller) {
  acquired(lock);
  if (held->depth.load(std::memory_order_relaxed) == 1) note_region_start(caller);
}

bool slow::unlocking(const void* lock, bool transferable) {
  if (substitute != nullptr) return substitute->unlocking(lock, transferable);
  // A lock that was held when it came to be ignored must still leave the list.
  if (is_ignored(lock) && !is_listed(lock)) return false;
  bool was_held = false;
  process::in_runtime([&] {
    apply_credits();
    was_held = remove_own(lock);
    if (!was_held && transferable) credit_locker(lock);
    if (self.busy == 1) release_object(lock);
  });
  return was_held;
}

void unlocked() {
  if (substitute != nullptr) return substitute->unlocked();
  if (in_region() || self.busy != 0) return;
  if (begin_to_settle()) serve_sync_at_unlock();
  serve_owed_sync();
  tell_observers();
}

// Other threads' regions cannot be awaited here, since they may need the mutex.
Wait waiting() {
  if (substitute != nullptr) return substitute->has_work_at_region_end() ? Wait::kSkip : Wait::kPlain;
  if (in_region() || self.busy != 0) return Wait::kPlain;
  if (own_region.promise != nullptr || own_region.owes_sync_at_end) return Wait::kSkip;
  write_observers.notify(&WriteObserver::left_region);
  if (!begin_to_settle() || !options.has_names) return Wait::kPlain;
  page_policy->ask_for_commit();
  return Wait::kThenAcknowledge;
}

void woken() { acknowledge(kSyncAtUnlock); }

// The thread has yet to post or arrive, which an open region may be waiting for.
void released() {
  if (in_region() || !page_policy->logs_releases) return;
  page_policy->finish_release();
  tell_observers();
}

void watch_unlocks() {
  const bool has_work =
      syncs_at_unlock() || has_work_at_region_end() || write_observers.any(&WriteObserver::wants_unlocks);
  if (has_store() ? !page_policy->logs_releases : has_volatile_copy())
    self.interest = has_work ? process::kReleases : 0;
}

// The runtime's own use of the C library, as when it loads libpmem, is no business of the program's regions.
void slow::release(const void* object) {
  if (self.busy != 0) return;
  process::in_runtime([&] {
    apply_credits();
    release_object(object);
  });
  released();
}

void slow::acquire(const void* object) {
  if (self.busy == 0) process::in_runtime([&] { commit::acquire(key_of_object(object)); });
}

void forget_held(const void* lock) {
  if (substitute != nullptr) return substitute->forget_held(lock);
  while (is_listed(lock)) remove_own(lock);
}

void sync_at_region_end() {
  if (substitute != nullptr) return substitute->sync_at_region_end();
  own_region.owes_sync_at_end = true;
  watch_next_unlock();
}

void notify_at_region_end(const char* promise) {
  if (promise != nullptr) own_region.promise = promise;
  own_region.notifies_at_end = true;
  self.interest |= process::kReleases;
}

void begin_region(const void* caller) {
  locking();
  if (substitute != nullptr) return substitute->locked(&kExplicitRegion);
  add_own(&kExplicitRegion);
  if (has_work_at_lock(*held) && held->depth == 1) note_region_start(caller);
}

bool end_region() {
  if (substitute != nullptr) {
    const bool was_begun = substitute->unlocking(&kExplicitRegion, false);
    substitute->unlocked();
    return was_begun;
  }
  apply_credits();
  if (!remove_own(&kExplicitRegion)) return false;
  if (in_region()) return true;
  if (!must_release(*held) || self.busy != 0) return true;
  process::in_runtime([] { release_object(nullptr); });
  unlocked();
  return true;
}

void exiting_program() {
  if (substitute != nullptr && substitute->in_region()) return substitute->locked(&kCutShort);
  apply_credits();
  if (!in_region() || is_listed(&kCutShort) || is_quiescing()) return;
  bool is_empty = false;
  if (has_store()) process::in_runtime([&] { is_empty = page_policy->is_region_empty(); });
  if (!is_empty) return add_own(&kCutShort);
  own_region.depth_at_exit = held->depth;
  own_region.regions_before_exit = self.thread->counters[Counter::kRegions];
}

void end_empty_region() {
  exiting_program();
  if (in_region() && !is_listed(&kCutShort)) drop_held_locks();
}

void pass_dependence_to_held_locks() {
  for (const void* lock : listed(*held)) {
    if (is_programs_lock(lock)) pass_dependence(key_of_object(lock));
  }
}

// The word is read at every lock, so it is written only when it changes.
void set_holding_back(Hold reason, bool hold) {
  const auto bit = static_cast<uint8_t>(reason);
  if (((all_regions.holds.load(std::memory_order_relaxed) & bit) != 0) == hold) return;
  if ((all_regions.holds ^= bit) == 0) all_regions.let_go.notify();
}

bool is_in_region(const process::Thread& thread) {
  const HeldLocks& locks = all_regions.held_locks[thread.index()];
  return thread.live() && locks.depth > locks.credit_count;
}

bool has_ended_unawares(const process::Thread& thread) {
  return thread.live() && all_regions.held_locks[thread.index()].depth != 0 && !is_in_region(thread);
}

const void* first_lock_of(const process::Thread& thread) {
  for (const void* lock : listed(all_regions.held_locks[thread.index()])) {
    if (is_programs_lock(lock)) return lock;
  }
  return nullptr;
}

void drop_held_locks() {
  const os::Locked locked(all_regions.credit_lock);
  if (in_region()) process::count(Counter::kRegions);
  held->depth = held->credit_count = 0;
}

void start_holding_locks() {
  own_region = {&all_regions.held_locks[self.index]};
  held->may_have_written = options.has_names;
  start_looking();
  held->depth = held->credit_count = 0;
}

}  // namespace nv::commit
