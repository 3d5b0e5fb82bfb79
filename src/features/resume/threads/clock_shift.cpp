#include "features/resume/threads/clock_shift.h"

#include <algorithm>
#include <array>

#include "os/state.h"

namespace nv::resume {
namespace {

struct ShiftedClock {
  clockid_t id;
  Duration saved;
  Duration shift;
};

struct ShiftedClocks {
  std::array<ShiftedClock, 3> all{
      {{CLOCK_MONOTONIC, {}, {}}, {CLOCK_MONOTONIC_RAW, {}, {}}, {CLOCK_BOOTTIME, {}, {}}}};

  // No gate would translate the deadlines of a forked child.
  void unshift() {
    for (ShiftedClock& clock : all) clock.shift = {};
    os::monotonic_shift = {};
  }
};
NV_SHARED_STATE(ShiftedClocks, shifted_clocks, /*fork=*/&ShiftedClocks::unshift, /*resume=*/os::kKept);

// The coarse clock lags by up to a tick, which is at most this, and must not be seen to go back.
constexpr Duration kLongestTick = 10ms;

}  // namespace

Duration shift_of(clockid_t clock) {
  if (clock == CLOCK_MONOTONIC_COARSE) clock = CLOCK_MONOTONIC;
  if (clock == CLOCK_BOOTTIME_ALARM) clock = CLOCK_BOOTTIME;
  const ShiftedClock* found = std::ranges::find(shifted_clocks.all, clock, &ShiftedClock::id);
  return found == shifted_clocks.all.end() ? 0ns : found->shift;
}

timespec to_real_time(clockid_t clock, timespec time) {
  const bool is_valid = time.tv_sec >= 0 && time.tv_nsec >= 0 && time.tv_nsec < std::nano::den;
  if (!is_valid || shift_of(clock) == 0ns || os::to_duration(time) == 0ns) return time;
  return os::to_timespec(std::max<Duration>(os::to_duration(time) - shift_of(clock), 1ns));
}

void save_clocks() {
  for (ShiftedClock& clock : shifted_clocks.all) clock.saved = os::read_clock(clock.id) + clock.shift;
}

void shift_clocks() {
  for (ShiftedClock& clock : shifted_clocks.all)
    clock.shift = clock.saved + kLongestTick - os::read_clock(clock.id);
  os::monotonic_shift = shift_of(CLOCK_MONOTONIC);
}

}  // namespace nv::resume
