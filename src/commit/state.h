// What the files of this folder share.
#pragma once

#include "commit/commit.h"
#include "os/cpu.h"
#include "os/immortal.h"
#include "process/process.h"
#include "store/store.h"

namespace nv::commit {

using config::Counter;
using process::Access;
using process::self;
using store::Page;
using store::PageIndex;

NV_EXTERN Options options;
// The size at which the log is truncated.
NV_EXTERN size_t log_limit;
NV_EXTERN os::Immortal<store::Store> the_store;

// How long nvsync() waits for other threads' regions.
constexpr Duration kSyncPatience = 1s;

inline bool syncs_at_unlock() { return options.settings->sync == config::Sync::kUnlock; }
inline os::Simd chosen_simd() { return options.settings->simd.value_or(os::widest_simd()); }
size_t choose_log_limit();
// attach_store(), for the stand-in store of an heir or for any other.
bool attach_memory(bool is_inherited, store::Error& error);

inline store::LogWriter& redo_log() { return the_store->log(); }
NV_EXTERN store::Reach log_reach;  // For each thread.

// Adds its lifetime to the thread's time in logging, if statistics were asked for. Only the outermost counts.
class Timed {
 public:
  Timed() {
    if (!options.settings->stats.empty() && !std::exchange(running, true)) start_ = os::cycles();
  }
  ~Timed() {
    if (start_ == 0) return;
    const double elapsed = static_cast<double>(os::cycles() - start_) / os::cycles_per_nanosecond();
    process::count(Counter::kLogNs, static_cast<uint64_t>(elapsed));
    running = false;
  }
  Timed(const Timed&) = delete;
  Timed& operator=(const Timed&) = delete;

 private:
  static bool running;  // For each thread.
  uint64_t start_ = 0;
};

// NVTHREADS_NVM_DELAY_NS, for a record of this size. The caller holds no lock: memory serves many at once.
inline void emulate_latency(size_t size) {
  const uint64_t each = options.settings->nvm_delay_ns;
  if (each != 0) os::spin_for(each * ((size + kPageSize - 1) / kPageSize));
}

// Waits for something that another thread's program code may have to do first.
template <class Condition>
bool wait_at_safepoint(os::Event& event, Condition holds, Duration timeout) {
  if (!self.in_gate && self.busy == 0) return event.wait_until(holds, timeout);
  const process::Blocked blocked;
  return event.wait_until(holds, timeout);
}

}  // namespace nv::commit
