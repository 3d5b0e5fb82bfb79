#include "commit/regions/ignored_locks.h"

#include <span>

namespace nv::commit {

NV_SHARED_STATE(IgnoredLocks, ignored_locks, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

constexpr Address kRemoved = 1;

std::span<std::atomic<Address>> probe(Address lock) {
  return {&ignored_locks.table[lock * 0x9e3779b97f4a7c15 >> (64 - IgnoredLocks::kBits)],
          IgnoredLocks::kLongestProbe};
}

}  // namespace

bool is_ignored(const void* lock) {
  if (!is_any_lock_ignored()) return false;
  for (const std::atomic<Address>& entry : probe(address_of(lock))) {
    const Address found = entry.load(std::memory_order_relaxed);
    if (found == 0 || found == address_of(lock)) return found != 0;
  }
  return false;
}

bool ignore_lock(const void* lock) {
  const os::Locked locked(ignored_locks.writer_lock);
  if (lock == nullptr || is_ignored(lock)) return true;
  for (std::atomic<Address>& entry : probe(address_of(lock))) {
    if (entry > kRemoved) continue;
    entry = address_of(lock);
    ignored_locks.any = true;
    return true;
  }
  return false;
}

void stop_ignoring(ByteRange range) {
  if (!is_any_lock_ignored()) return;
  constexpr size_t kAlignment = 4;
  const auto remove_from = [&](std::span<std::atomic<Address>> entries) {
    for (std::atomic<Address>& entry : entries) {
      if (Address lock = entry.load(std::memory_order_relaxed); range.contains(lock)) {
        entry.compare_exchange_strong(lock, kRemoved);
      }
    }
  };
  if (range.size() > ignored_locks.table.size()) return remove_from(ignored_locks.table);
  for (Address lock = range.begin; lock < range.end; lock += kAlignment) {
    if (is_ignored(at(lock))) remove_from(probe(lock));
  }
}

}  // namespace nv::commit
