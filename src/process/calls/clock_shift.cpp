#include "process/calls/clock_shift.h"

#include <linux/futex.h>

#include "process/user_memory.h"

namespace nv::process {
namespace {

struct ShiftedClock {
  clockid_t id;
  Duration saved;
  Duration shift;
};

constinit ShiftedClock shifted_clocks[] = {
    {CLOCK_MONOTONIC, {}, {}}, {CLOCK_MONOTONIC_RAW, {}, {}}, {CLOCK_BOOTTIME, {}, {}}};
// The coarse clock lags by up to a tick, which is at most this, and must not be seen to go back.
constexpr Duration kLongestTick = 10ms;

}  // namespace

Duration shift_of(clockid_t clock) {
  if (clock == CLOCK_MONOTONIC_COARSE) clock = CLOCK_MONOTONIC;
  if (clock == CLOCK_BOOTTIME_ALARM) clock = CLOCK_BOOTTIME;
  const ShiftedClock* found = std::ranges::find(shifted_clocks, clock, &ShiftedClock::id);
  return found == std::end(shifted_clocks) ? 0ns : found->shift;
}

timespec to_real_time(clockid_t clock, timespec time) {
  const bool is_valid = time.tv_sec >= 0 && time.tv_nsec >= 0 && time.tv_nsec < std::nano::den;
  if (!is_valid || shift_of(clock) == 0ns || os::to_duration(time) == 0ns) return time;
  return os::to_timespec(std::max<Duration>(os::to_duration(time) - shift_of(clock), 1ns));
}

Call with_real_deadline(Call call, timespec& deadline) {
  if (os::monotonic_shift == 0ns) return call;
  const bool is_futex = call.number == SYS_futex && (call[1] & ~FUTEX_PRIVATE_FLAG) == FUTEX_WAIT_BITSET;
  const bool is_sleep = call.number == SYS_clock_nanosleep && (call[1] & TIMER_ABSTIME) != 0;
  long& pointer = call[is_futex ? 3 : 2];
  if ((!is_futex && !is_sleep) || pointer == 0 || !read_user(deadline, pointer)) return call;
  deadline = to_real_time(is_futex ? CLOCK_MONOTONIC : call.integer(0), deadline);
  pointer = os::to_word(&deadline);
  return call;
}

void save_clocks() {
  for (ShiftedClock& clock : shifted_clocks) clock.saved = os::read_clock(clock.id) + clock.shift;
}

void shift_clocks() {
  for (ShiftedClock& clock : shifted_clocks)
    clock.shift = clock.saved + kLongestTick - os::read_clock(clock.id);
  os::monotonic_shift = shift_of(CLOCK_MONOTONIC);
}

void reset_clocks() {
  for (ShiftedClock& clock : shifted_clocks) clock.shift = {};
  os::monotonic_shift = {};
}

}  // namespace nv::process
