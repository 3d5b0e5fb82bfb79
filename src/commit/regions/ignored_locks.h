// The locks that were given to nvignore.
#pragma once

#include <array>
#include <atomic>

#include "os/futex.h"
#include "os/range.h"
#include "os/state.h"

namespace nv::commit {

struct IgnoredLocks {
  static constexpr int kBits = 14;
  static constexpr size_t kLongestProbe = 64;

  alignas(64) std::atomic<bool> any{false};  // It is read at every lock.
  os::Lock writer_lock;
  // Open addressing, so that readers need no lock.
  std::array<std::atomic<Address>, (1 << kBits) + kLongestProbe> table{};
};
NV_EXTERN IgnoredLocks ignored_locks;
inline bool is_any_lock_ignored() { return ignored_locks.any.load(std::memory_order_relaxed); }

// Returns false if there are too many.
bool ignore_lock(const void* lock);
bool is_ignored(const void* lock);
// The locks in the range were destroyed or freed, and others may come to lie there.
void stop_ignoring(ByteRange range);

}  // namespace nv::commit
