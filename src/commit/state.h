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

inline constexpr Options& options = layer.options;

// A forked child finds its parent's store here, whose descriptors it has closed.
struct OpenStore {
  constexpr OpenStore() = default;

  os::Immortal<store::Store> store;
  os::Immortal<store::SimulatedMedium> simulated_medium;
  bool was_used = false;
  size_t log_limit = 0;  // The size at which the log is truncated.
};
NV_EXTERN OpenStore opened_store;
inline constexpr os::Immortal<store::Store>& the_store = opened_store.store;
inline constexpr size_t& log_limit = opened_store.log_limit;

// How long nvsync() waits for other threads' regions.
constexpr Duration kSyncPatience = 1s;
// See PagePolicy::keep_waiting(). The last of nvsync()'s spells must begin later than this.
constexpr Duration kLongQuiet = 400ms;

inline bool syncs_at_unlock() { return options.settings->sync == config::Sync::kUnlock; }
inline os::Simd chosen_simd() { return options.settings->simd.value_or(os::widest_simd()); }
size_t choose_log_limit();
process::ZoneOwner& zone_owner();
// attach_store(), for the stand-in store of an heir or for any other.
bool attach_memory(bool is_inherited, store::Error& error);

inline store::LogWriter& redo_log() { return the_store->log(); }
NV_EXTERN store::Reach log_reach;  // For each thread.

NV_EXTERN bool is_timing;  // For each thread.

// Adds its lifetime to the thread's time in logging, if statistics were asked for. Only the outermost counts.
class Timed : os::Pinned {
 public:
  Timed() {
    if (!options.settings->stats.empty() && !std::exchange(is_timing, true)) start_ = os::cycles();
  }
  ~Timed() {
    if (start_ == 0) return;
    const double elapsed = static_cast<double>(os::cycles() - start_) / os::cycles_per_nanosecond();
    process::count(Counter::kLogNs, static_cast<uint64_t>(elapsed));
    is_timing = false;
  }

 private:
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
