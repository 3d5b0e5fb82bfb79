// Timerfds, which keep the time that they had left.
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>

#include "features/resume/descriptors/kinds.h"

namespace nv::resume {
namespace {

bool is_timerfd(const Found& found) { return found.path.view() == "anon_inode:[timerfd]"; }

struct TimerState {
  itimerspec setting;
  uint64_t ticks;
  int flags;  // If it is set for a time of day, that stays its time.
};

// A kernel that cannot be told of ticks gives one at once.
void attach_timer(int descriptor, TimerState state) {
  constexpr unsigned long kSetTicks = _IOW('T', 0, uint64_t);
  os::sys(SYS_timerfd_settime, descriptor, state.flags, &state.setting, nullptr);
  if (state.ticks == 0 || os::sys(SYS_ioctl, descriptor, kSetTicks, &state.ticks) == 0) return;
  state.setting.it_value = {0, 1};
  os::sys(SYS_timerfd_settime, descriptor, 0, &state.setting, nullptr);
}

// A timer that is just due reads like one that is stopped, until the kernel has counted its tick.
void save_timerfd(const Found& found, Description& description) {
  TimerState state{};
  os::sys(SYS_timerfd_gettime, found.number, &state.setting);
  const bool seems_stopped = os::to_duration(state.setting.it_value) == 0ns;
  pollfd tick{found.number, POLLIN, 0};
  if (seems_stopped) os::sys(SYS_poll, &tick, 1, 2);
  state.ticks = os::read_fact(found.number, "ticks:", 10).value_or(0);
  if (seems_stopped && state.ticks != 0) state.setting.it_value = state.setting.it_interval;
  const uint64_t clock = os::read_fact(found.number, "clockid:", 10).value_or(0);
  const auto flags = static_cast<int>(os::read_fact(found.number, "settime flags:", 8).value_or(0));
  const Duration left = os::to_duration(state.setting.it_value);
  if ((clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_ALARM) && (flags & TFD_TIMER_ABSTIME) != 0 &&
      left != 0ns) {
    state.flags = flags;
    state.setting.it_value = os::to_timespec(os::read_clock(CLOCK_REALTIME) + left);
  }
  description.descriptors.put(clock);
  description.attach_later<attach_timer>(found.number, state);
}

long reopen_timerfd(int /*flags*/, Rebuilding& rebuilding) {
  return os::sys(SYS_timerfd_create, rebuilding.descriptors.take<uint64_t>(), TFD_CLOEXEC);
}

}  // namespace

constexpr Kind kTimerfd{is_timerfd, save_timerfd, reopen_timerfd};

}  // namespace nv::resume
