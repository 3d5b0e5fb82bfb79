// Waiting and locking between processes. The words must lie in memory that the processes share.
#pragma once

#include <atomic>
#include <climits>
#include <cstdint>

#include "os/clock.h"
#include "os/pinned.h"

namespace nv::os {

using FutexWord = std::atomic<uint32_t>;

// Sleeps while the word holds `expected`. May return early.
void futex_wait(const FutexWord& word, uint32_t expected, Duration timeout = kForever);
void futex_wake(const FutexWord& word, int count = INT_MAX);

// Newcomers may overtake sleepers, so a preempted waiter never holds up the others.
class Lock {
 public:
  void lock() {
    if (!try_lock()) lock_contended(kForever);
  }
  bool try_lock() {
    uint32_t expected = kFree;
    return state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire);
  }
  // For a caller that must outlive a holder that was killed. May give up early.
  bool try_lock_for(Duration timeout) { return try_lock() || lock_contended(timeout); }
  void unlock() {
    if (state_.exchange(kFree, std::memory_order_release) == kAwaited) futex_wake(state_, 1);
  }
  // For a forked child, in which the holder does not exist.
  void reset() { state_ = kFree; }

 private:
  static constexpr uint32_t kFree = 0;
  static constexpr uint32_t kHeld = 1;
  static constexpr uint32_t kAwaited = 2;

  bool lock_contended(Duration timeout);

  FutexWord state_{kFree};
};

template <class Lockable>
class [[nodiscard]] Locked : Pinned {
 public:
  explicit Locked(Lockable& lock) : lock_(lock) { lock_.lock(); }
  ~Locked() { lock_.unlock(); }

 private:
  Lockable& lock_;
};

// Something that happens repeatedly. Take a ticket, test the condition, then wait with the ticket.
class Event {
 public:
  uint32_t ticket() const { return count_.load(); }
  void wait(uint32_t ticket, Duration timeout = kForever) {
    ++sleepers_;
    futex_wait(count_, ticket, timeout);
    --sleepers_;
  }
  // Makes no system call while nobody sleeps.
  void notify() {
    ++count_;
    if (sleepers_.load() != 0) futex_wake(count_);
  }
  // Returns whether the condition came to hold in time.
  template <class Condition>
  bool wait_until(Condition holds, Duration timeout = kForever) {
    if (holds()) return true;
    const Duration deadline = timeout == kForever ? kForever : now() + timeout;
    for (;;) {
      const uint32_t seen = ticket();
      if (holds()) return true;
      const Duration left = timeout == kForever ? kForever : deadline - now();
      if (left <= 0ns) return false;
      wait(seen, left);
    }
  }

 private:
  FutexWord count_{0};
  std::atomic<uint32_t> sleepers_{0};
};

[[noreturn]] void sleep_for_ever();

}  // namespace nv::os
