#include "features/resume/threads/clock_shift.h"

#include <sys/time.h>
#include <algorithm>
#include <array>

#include "os/state.h"
#include "os/text.h"
#include "os/time_values.h"
#include "process/calls/cpu_time.h"
#include "process/life/supervisor.h"
#include "process/signals/timers/timers.h"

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

using process::Timer;

struct SavedTimer {
  Timer* timer;
  itimerspec setting;
  Duration thread_time;  // What the program saw on the clock of the thread that it times.
};

struct SavedTimers {
  std::array<itimerval, ITIMER_PROF + 1> interval;
  std::array<SavedTimer, process::kMostTimers> posix;
  size_t posix_count;
};
NV_SHARED_STATE(SavedTimers, saved_timers, /*fork=*/os::kKept, /*resume=*/os::kKept);

// The kernel numbers a process's timers in turn.
void create_again(SavedTimer& saved) {
  Timer& timer = *saved.timer;
  if (timer.timed_thread != 0) {
    const process::Thread* timed = process::find_thread_by_id(timer.timed_thread);
    // The clock of a thread that has exited never moves again.
    if (timed == nullptr) saved.setting = {};
    timer.clock = process::clock_for_timer(timer.clock, timed != nullptr ? timed->pid : process::family.root);
    timer.earlier = os::read_clock(timer.clock) - saved.thread_time;
  }
  for (int created = -1; created != timer.id;) {
    if (created >= 0) os::sys(SYS_timer_delete, created);
    const long result = created < timer.id ? timer.create(created) : -EEXIST;
    if (result != 0) os::fatal("cannot create the job's timers again: ", os::Errno{result});
  }
  os::sys(SYS_timer_settime, timer.id, 0, &saved.setting, nullptr);
}

}  // namespace

Duration shift_of(clockid_t clock) {
  if (clock == CLOCK_MONOTONIC_COARSE) clock = CLOCK_MONOTONIC;
  if (clock == CLOCK_BOOTTIME_ALARM) clock = CLOCK_BOOTTIME;
  const ShiftedClock* found = std::ranges::find(shifted_clocks.all, clock, &ShiftedClock::id);
  return found == shifted_clocks.all.end() ? 0ns : found->shift;
}

timespec to_real_time(clockid_t clock, timespec time) {
  if (!os::is_valid(time) || shift_of(clock) == 0ns || os::to_duration(time) == 0ns) return time;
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

void save_timers() {
  for (int which = 0; which <= ITIMER_PROF; ++which)
    os::sys(SYS_getitimer, which, &saved_timers.interval[which]);
  saved_timers.posix_count = 0;
  for (Timer& timer : process::timer_table()) {
    if (!timer.is_used) continue;
    SavedTimer& saved = saved_timers.posix[saved_timers.posix_count++] = {&timer, {}, {}};
    os::sys(SYS_timer_gettime, timer.id, &saved.setting);
    if (timer.timed_thread != 0) saved.thread_time = os::read_clock(timer.clock) - timer.earlier;
  }
}

void restore_timers() {
  for (int which = 0; which <= ITIMER_PROF; ++which) {
    itimerval setting = saved_timers.interval[which];
    // A repeating timer reads as stopped from when it fires until its signal is taken.
    if (which == ITIMER_REAL && !timerisset(&setting.it_value)) setting.it_value = setting.it_interval;
    os::sys(SYS_setitimer, which, &setting, nullptr);
  }
  const std::span<SavedTimer> posix(saved_timers.posix.data(), saved_timers.posix_count);
  std::ranges::sort(posix, {}, [](const SavedTimer& saved) { return saved.timer->id; });
  std::ranges::for_each(posix, create_again);
}

}  // namespace nv::resume
