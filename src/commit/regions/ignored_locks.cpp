#include "commit/regions/ignored_locks.h"

#include "commit/regions/regions.h"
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
    return true;
  }
  return false;
}

void stop_ignoring(ByteRange range) {
  if (!any_lock_ignored.load(std::memory_order_relaxed)) return;
  constexpr size_t kAlignment = 4;
  const auto remove_from = [&](std::span<std::atomic<Address>> entries) {
    for (std::atomic<Address>& entry : entries) {
      if (Address lock = entry.load(std::memory_order_relaxed); range.contains(lock)) {
        entry.compare_exchange_strong(lock, kRemoved);
      }
    }
  };
  if (range.size() > std::size(table)) return remove_from(table);
  for (Address lock = range.begin; lock < range.end; lock += kAlignment) {
    if (is_ignored(at(lock))) remove_from(probe(lock));
  }
}

}  // namespace nv::commit
