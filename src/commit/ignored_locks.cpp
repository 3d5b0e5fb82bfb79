#include "commit/ignored_locks.h"

#include "commit/regions.h"
#include "os/futex.h"

namespace nv::commit {

constinit std::atomic<bool> any_lock_ignored{false};

namespace {

constexpr int kBits = 14;
constexpr size_t kLongestProbe = 64;
constexpr Address kRemoved = 1;

// Open addressing, so that readers need no lock.
constinit std::atomic<Address> table[(1 << kBits) + kLongestProbe];
constinit os::Lock writer_lock;
constinit std::atomic<size_t> persistent_count{0};

std::span<std::atomic<Address>> probe(Address lock) {
  return {table + ((lock * 0x9e3779b97f4a7c15) >> (64 - kBits)), kLongestProbe};
}

}  // namespace

bool is_ignored(const void* lock) {
  if (!any_lock_ignored.load(std::memory_order_relaxed)) return false;
  for (const std::atomic<Address>& entry : probe(address_of(lock))) {
    const Address found = entry.load(std::memory_order_relaxed);
    if (found == 0 || found == address_of(lock)) return found != 0;
  }
  return false;
}

bool ignore_lock(const void* lock) {
  const os::Locked locked(writer_lock);
  if (lock == nullptr || is_ignored(lock)) return true;
  for (std::atomic<Address>& entry : probe(address_of(lock))) {
    if (entry > kRemoved) continue;
    entry = address_of(lock);
    any_lock_ignored = true;
    if (space.contains(address_of(lock))) ++persistent_count;
    return true;
  }
  return false;
}

void stop_ignoring(ByteRange range) {
  if (!any_lock_ignored || (range.size() > 1 && persistent_count == 0)) return;
  for (std::atomic<Address>& entry : range.size() == 1 ? probe(range.begin) : std::span(table)) {
    Address lock = entry.load(std::memory_order_relaxed);
    if (range.contains(lock) && entry.compare_exchange_strong(lock, kRemoved) && space.contains(lock)) {
      --persistent_count;
    }
  }
}

}  // namespace nv::commit
