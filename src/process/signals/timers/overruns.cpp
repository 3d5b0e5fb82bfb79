#include "process/signals/timers/overruns.h"

#include <array>
#include <atomic>
#include <cstdint>

#include "os/state.h"

namespace nv::process {
namespace {

struct alignas(uint64_t) Overrun {
  uint32_t timer_plus_one;
  int count;
};

// The kernel numbers timers in turn, so those in use seldom share a place.
using Overruns = std::array<std::atomic<Overrun>, 1024>;
NV_SHARED_STATE(Overruns, overruns, /*fork=*/os::kReset, /*resume=*/os::kKept);

std::atomic<Overrun>& overrun_of(uint32_t timer) { return overruns[timer % std::size(overruns)]; }

}  // namespace

void note_overrun(int timer, int count) { overrun_of(timer) = {static_cast<uint32_t>(timer) + 1, count}; }

std::optional<int> noted_overrun(int timer) {
  const Overrun noted = overrun_of(timer);
  if (noted.timer_plus_one != static_cast<uint32_t>(timer) + 1) return std::nullopt;
  return noted.count;
}

}  // namespace nv::process
