#include "os/futex.h"

#include <linux/futex.h>

#include <algorithm>

namespace nv::os {

void futex_wait(const FutexWord& word, uint32_t expected, Duration timeout) {
  const timespec limit = to_timespec(timeout);
  sys(SYS_futex, &word, FUTEX_WAIT, expected, timeout == kForever ? nullptr : &limit);
}

void futex_wake(const FutexWord& word, int count) { sys(SYS_futex, &word, FUTEX_WAKE, count); }

bool Lock::lock_contended(Duration timeout) {
  // About as long as a sleep and a wake would take.
  constexpr int kSpins = 400;
  // Each look takes the line from the holder, which needs it back to unlock.
  constexpr int kLongestPause = 64;
  for (int spins = 0, pause = 4; spins < kSpins; spins += pause, pause = std::min(2 * pause, kLongestPause)) {
    for (int spin = 0; spin < pause; ++spin) arch::relax();
    if (state_.load(std::memory_order_relaxed) == kFree && try_lock()) return true;
  }
  for (bool waited = false; state_.exchange(kAwaited, std::memory_order_acquire) != kFree; waited = true) {
    if (waited && timeout != kForever) return false;
    futex_wait(state_, kAwaited, timeout);
  }
  return true;
}

void sleep_for_ever() {
  for (;;) sys(SYS_pause);
}

}  // namespace nv::os
