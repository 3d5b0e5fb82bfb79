#include "os/clock.h"

#include <atomic>
#include <utility>

#include "os/cpu.h"

namespace nv::os {

NV_SHARED_STATE(Duration, monotonic_shift, /*fork=*/kKept, /*resume=*/kKept);
NV_SHARED_STATE(std::atomic<double>, cycle_rate, /*fork=*/kKept, /*resume=*/kKept);

double cycles_per_nanosecond() {
  // Reading the clock between two readings of the counter shows when the thread was preempted.
  const auto read_both = [] {
    std::pair<Duration, uint64_t> best{};
    for (uint64_t attempt = 0, narrowest = UINT64_MAX; attempt < 5; ++attempt) {
      const uint64_t before = cycles();
      const Duration time = now();
      const uint64_t width = cycles() - before;
      if (width >= narrowest) continue;
      narrowest = width;
      best = {time, before + width / 2};
    }
    return best;
  };
  if (cycle_rate == 0) {
    const auto [start, first] = read_both();
    while (now() - start < 200us) arch::relax();
    const auto [end, last] = read_both();
    cycle_rate = static_cast<double>(last - first) / static_cast<double>((end - start).count());
  }
  return cycle_rate;
}

void spin_for(uint64_t nanoseconds) {
  const auto length = static_cast<uint64_t>(static_cast<double>(nanoseconds) * cycles_per_nanosecond());
  for (const uint64_t start = cycles(); cycles() - start < length;) {
  }
}

}  // namespace nv::os
