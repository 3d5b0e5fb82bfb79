// Ordinary threads: named memory for a program that runs under a sanitizer, valgrind or a debugger.
//
// The runtime never wakes. The store is read whole into plain memory, and nothing watches writes. A commit
// waits until no thread is in a region, and logs the pages whose checksums have changed, as one region.
//
// Invariants:
//   - A commit is memory as it was at one instant, at which no thread was in a region or in the runtime.
//   - The runtime's own locks are raw futexes and its own accesses are unchecked, so a tool sees only the
//   program.
//
// No fate is applied in a forked child, which keeps all of this state; see endings.cpp.
#pragma once

#include "commit/substitute.h"
#include "features/ordinary/turns.h"

namespace nv::ordinary {

// Where the volatile tables lie, since ThreadSanitizer uses their usual place. There are no segments to need
// this one.
constexpr ByteRange kTables = ByteRange::sized(os::kSegmentZone.begin, 2 * kTiB);
// The numbers of this feature's own; see heap/volatile_table.h.
enum Table : size_t { kSumTable = 8, kHoldTable, kProxyTable, kQuarantineTable };

class OrdinaryThreads : public commit::Substitute {
 public:
  const char* name() const override {
    return "ordinary threads, which NVTHREADS_THREADS=ordinary, a sanitizer or valgrind chooses";
  }
  const char* why_nothing_can_be_undone() const override { return "ordinary threads keep no old values"; }

  // feature.cpp
  void publish_early(commit::Key key) override;
  void acquire(commit::Key key) override;
  void write(void* to, const void* from, size_t size) override;

  // proxies.cpp
  void* find_proxy(const void* object, uint32_t size, int type) override;
  int* find_proxy_of_once(int* once) override;
  void drop_proxies(ByteRange range) override;

  // regions.cpp
  bool in_region() override;
  void locking() override;
  void locked(const void* lock) override;
  bool unlocking(const void* lock, bool transferable) override;
  void unlocked() override;
  void forget_held(const void* lock) override;
  void sync_at_region_end() override;
  bool has_work_at_region_end() override;

  // commits.cpp
  bool attach_store(store::Error& error) override;
  commit::Health health() override;
  long sync_thread() override;

  // endings.cpp
  int finish_exit(int status) override;
  long leave_by_exec() override;
  void stay_after_exec() override;
};
NV_EXTERN OrdinaryThreads threads;

}  // namespace nv::ordinary
