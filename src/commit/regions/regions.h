// Inferring regions from the program's locks. These are called around the C library's own functions, with no
// scope.
//
// With no page open and no dependence to track, they only keep the list of the locks that the thread holds.
#pragma once

#include "commit/commit.h"
#include "commit/regions/ignored_locks.h"
#include "process/self.h"

namespace nv::commit {

// Shared, so that a thread that unlocks for another can find it, and a group commit can see who is in a
// region.
struct alignas(64) HeldLocks {
  static constexpr size_t kListed = 48;

  std::atomic<uint32_t> depth;
  std::atomic<uint32_t> credit_count;
  std::atomic<bool> may_have_written;  // The next region may need a look; see region_starts.cpp.
  std::atomic<bool> is_awaited;        // Another thread has made work depend on the region.
  bool is_substituted;                 // The list stays empty; see substitute.h.
  // Null stands for a lock that was taken while the list was full.
  std::atomic<const void*> locks[kListed];
  const void* credits[kListed];  // Locks that other threads have unlocked for this one.
};

// While any of these is set, a thread waits a bounded time before it starts a region.
enum class Hold : uint8_t { kForCommit = 1, kForLastCommit = 2, kForHeir = 4, kForSubstitute = 8 };

struct AllRegions {
  std::atomic<uint8_t> holds{0};  // It is read at every lock.
  alignas(64) os::Event let_go;
  os::Lock credit_lock;
  std::array<HeldLocks, process::kMaxThreads> held_locks{};
};
NV_EXTERN AllRegions all_regions;

struct OwnRegion {
  HeldLocks* held = &all_regions.held_locks[process::kMainThread];
  bool owes_sync_at_end = false;
  bool notifies_at_end = false;
  const char* promise = nullptr;
  // The empty region in which the thread began to exit. What exit handlers write there is finished work.
  uint32_t depth_at_exit = 0;
  uint64_t regions_before_exit = 0;
};
NV_EXTERN OwnRegion own_region;
inline constexpr HeldLocks*& held = own_region.held;
inline constexpr std::atomic<bool>& any_lock_ignored = ignored_locks.any;

namespace slow {
void wait_to_begin();
void locked(const void* lock, const void* caller);
void entered(const void* lock, const void* caller);
bool unlocking(const void* lock, bool transferable);
void release(const void* object);
void acquire(const void* object);
}  // namespace slow

inline bool in_region() { return held->depth.load(std::memory_order_relaxed) != 0; }

// The same, for code that may also run with a substitute.
bool is_caller_in_region();

inline bool must_acquire() {
  return ((process::self.interest & process::kAcquires) |
          process::acquires_wanted.load(std::memory_order_relaxed)) != 0;
}

inline bool must_release(const HeldLocks& own) {
  return ((process::self.interest & process::kReleases) |
          static_cast<int>(own.is_awaited.load(std::memory_order_relaxed))) != 0;
}

inline bool has_work_at_lock(const HeldLocks& own) {
  return (process::self.interest | process::acquires_wanted.load(std::memory_order_relaxed) |
          static_cast<uint32_t>(own.may_have_written.load(std::memory_order_relaxed))) != 0;
}

inline bool is_unusual(const HeldLocks& own) {
  return (own.credit_count.load(std::memory_order_relaxed) | static_cast<uint32_t>(is_any_lock_ignored()) |
          static_cast<uint32_t>(own.is_substituted)) != 0;
}

inline bool is_last_commit_near() {
  return (all_regions.holds & static_cast<uint8_t>(Hold::kForLastCommit)) != 0;
}

// Before a call that may block for the lock.
inline void locking() {
  if (all_regions.holds.load(std::memory_order_relaxed) != 0) [[unlikely]] {
    slow::wait_to_begin();
  }
}

[[gnu::always_inline]] inline void locked(const void* lock) {
  HeldLocks& own = *held;
  const uint32_t depth = own.depth.load(std::memory_order_relaxed);
  if (is_unusual(own) || depth >= HeldLocks::kListed) [[unlikely]] {
    return slow::locked(lock, __builtin_return_address(0));
  }
  own.locks[depth].store(lock, std::memory_order_relaxed);
  own.depth.store(depth + 1, std::memory_order_release);
  if (has_work_at_lock(own)) slow::entered(lock, __builtin_return_address(0));
}

// Whether the unlock needs nothing else. If it does, call unlocking() and unlocked().
inline bool unlocks_plainly(const void* lock) {
  HeldLocks& own = *held;
  const uint32_t top = own.depth.load(std::memory_order_relaxed) - 1;
  if (top >= HeldLocks::kListed || own.locks[top].load(std::memory_order_relaxed) != lock ||
      own.credit_count.load(std::memory_order_relaxed) != 0 || must_release(own)) {
    return false;
  }
  own.depth.store(top, std::memory_order_release);
  if (top == 0) process::count(config::Counter::kRegions);
  return true;
}

// Before the unlock. `transferable` says that it will succeed even if another thread holds the lock. Returns
// whether this thread held it.
inline bool unlocking(const void* lock, bool transferable) { return slow::unlocking(lock, transferable); }
// After it, when other threads no longer wait for this one.
void unlocked();
// Instead of that, before a condition wait, which unlocks by itself.
enum class Wait : uint8_t {
  kPlain,
  kThenAcknowledge,  // The region is not durable yet. Let go of the mutex for woken() after the wait.
  kSkip,             // Unlock, call unlocked() and lock again, as if woken at once.
};
Wait waiting();
void woken();
// Makes the thread's next unlock take the slow path.
inline void watch_next_unlock() { process::self.interest |= process::kReleases; }

// For the objects that synchronise without making a region.
inline void releasing(const void* object) {
  if ((process::self.interest & process::kReleases) != 0) slow::release(object);
}
inline void acquired(const void* object) {
  if (must_acquire()) slow::acquire(object);
}

// The lock is being initialised again, as fork handlers do instead of unlocking.
void forget_held(const void* lock);

// Who made the promise, for a message. Null if nobody did.
using Promise = const char*;
constexpr Promise kSyncAtUnlock = "NVTHREADS_SYNC=unlock";

// For a thread that holds no lock, with no scope. It waits for other threads' regions however long they take.
// If the disk fails, or those regions cannot end before this thread goes on, it ends the program.
void acknowledge(Promise promise);

// Has the thread call sync_thread() once its region has ended.
void sync_at_region_end();
// Has it tell WriteObserver::region_ended(). With a promise, it first waits as acknowledge() does.
void notify_at_region_end(Promise promise = nullptr);
inline bool has_work_at_region_end() { return own_region.owes_sync_at_end || own_region.notifies_at_end; }

void begin_region(const void* caller = __builtin_return_address(0));
// Returns false if none was begun.
bool end_region();
// The thread has begun to exit the program. If it is in a region that has written, no handler's unlock can
// end that any more.
void exiting_program();
// False for what stands for nvbegin() and the like among the locks that a thread holds.
bool is_programs_lock(const void* lock);
// The thread has joined another.
void note_join();

// The rest is for this folder.
// Whether a release now would have anything to do, and what it would do to the thread's region. The last is
// for one that the program has not asked for.
inline bool has_releases() { return page_policy->logs_releases && must_release(*held); }
Then what_release_does();
inline Then what_early_release_does() { return in_region() ? Then::kStaysOpen : Then::kEndsIfSeen; }
// Takes into account what others have unlocked for this thread.
void apply_credits();
void set_holding_back(Hold reason, bool hold);
// After a release that the thread makes outside any region, and that acknowledges nothing.
void released();
// Makes unlocks take the slow path if they have something to do, unless the policy's releases see to that.
void watch_unlocks();
bool is_in_region(const process::Thread& thread);
// Whether others have unlocked all that it held, and it has yet to notice.
bool has_ended_unawares(const process::Thread& thread);
// Null if it holds none.
const void* first_lock_of(const process::Thread& thread);
// As the program exits: ends the thread's region, if that had written nothing when the exit began.
void end_empty_region();
// Makes each lock that the thread holds carry what it depends on.
void pass_dependence_to_held_locks();
void drop_held_locks();
void start_holding_locks();

// See region_starts.cpp.
// The thread has taken its first lock, and has not written under it yet. Needs no scope.
void note_region_start(const void* caller);
// On the flusher, as time passes.
void renew_looks();
// In a new thread.
void start_looking();

}  // namespace nv::commit
