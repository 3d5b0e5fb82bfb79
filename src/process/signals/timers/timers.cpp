#include "process/signals/timers/timers.h"

#include <bit>

#include "os/time_values.h"
#include "process/calls/calls.h"
#include "process/calls/cpu_time.h"
#include "process/life/supervisor.h"
#include "process/observer.h"
#include "process/signals/routing.h"
#include "process/signals/timers/cpu_timers.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

// Both kinds of timer describe themselves in 32 bytes.
using Setting = itimerspec;

struct Timers {
  Timer table[kMostTimers] = {};
  size_t alarm_count = 0;

  void forget_all() {
    for (Timer& timer : table) {
      if (timer.is_used) timer.is_used = false;
    }
    alarm_count = 0;
  }
};
NV_SHARED_STATE(Timers, posix_timers, /*fork=*/&Timers::forget_all, /*resume=*/os::kKept);

// What timer_getoverrun reports. The supervisor takes a timer's signals at once, so the kernel sees no
// overrun: they add up in the program's own queues.
struct alignas(uint64_t) Overrun {
  uint32_t timer_plus_one;
  int count;
};
// The kernel numbers timers in turn, so those in use seldom share a place.
using Overruns = std::array<std::atomic<Overrun>, kMostTimers>;
NV_SHARED_STATE(Overruns, overruns, /*fork=*/os::kReset, /*resume=*/os::kKept);

long overrun_of(uint32_t timer, long by_kernel) {
  const Overrun noted = overruns[timer % kMostTimers];
  return noted.timer_plus_one == timer + 1 ? noted.count : by_kernel;
}

Timer* find_timer(int id) {
  auto* found =
      std::ranges::find_if(posix_timers.table, [&](auto& each) { return each.is_used && each.id == id; });
  return found == std::end(posix_timers.table) ? nullptr : found;
}

struct Outcome {
  long result;
  Setting old;
};

// `wanted` is null unless the call sets the timer.
Outcome use_alarm(Timer& timer, const Call& call, const Setting* wanted) {
  if (call.number == SYS_timer_getoverrun) return {0, {}};
  const CpuAlarm::Setting old = timer.alarm->get();
  if (call.number == SYS_timer_settime) {
    if (wanted == nullptr || !os::is_valid(wanted->it_interval) || !os::is_valid(wanted->it_value))
      return {-EINVAL, {}};
    timer.alarm->set({os::to_duration(wanted->it_interval), os::to_duration(wanted->it_value)},
                     (call[1] & TIMER_ABSTIME) != 0);
    ask_for_chores();
  }
  return {0, {os::to_timespec(old.interval), os::to_timespec(old.value)}};
}

timespec for_kernel(const Timer& timer, timespec time) {
  if (timer.timed_thread == 0) {
    observers.notify(&Observer::to_kernel_time, timer.clock, time);
    return time;
  }
  const Duration wanted = os::to_duration(time);
  return !os::is_valid(time) || wanted == 0ns ? time : os::to_timespec(std::max(wanted + timer.earlier, 1ns));
}

// The arguments that point at a setting. Argument 0 is never a pointer, so it can stand for none.
size_t input_of(const Call& call) {
  return call.number == SYS_setitimer ? 1 : call.number == SYS_timer_settime ? 2 : 0;
}
bool only_reads(const Call& call) { return call.number == SYS_getitimer || call.number == SYS_timer_gettime; }
size_t output_of(const Call& call) {
  return only_reads(call) ? 1 : input_of(call) != 0 ? input_of(call) + 1 : 0;
}
bool is_for_interval_timer(const Call& call) {
  return call.number == SYS_setitimer || call.number == SYS_getitimer;
}

// Before Linux 6.13 a signal outlasts its timer, and only the entry tells which thread it is for.
long delete_timer(Timer& timer) {
  const long result = os::sys(SYS_timer_delete, timer.id);
  if (timer.thread != 0) route_pending_signals();
  timer.is_used = false;
  if (timer.alarm) --posix_timers.alarm_count;
  return result;
}

Outcome call_on_supervisor(Call call, Setting wanted) {
  const bool has_input = input_of(call) != 0 && call[input_of(call)] != 0;
  const bool is_posix = call.number != SYS_alarm && !is_for_interval_timer(call);
  Timer* timer = is_posix ? find_timer(call.integer(0)) : nullptr;
  if (timer != nullptr && call.number == SYS_timer_delete) return {delete_timer(*timer), {}};
  if (timer != nullptr && timer->alarm) return use_alarm(*timer, call, has_input ? &wanted : nullptr);
  if (timer != nullptr && call.number == SYS_timer_settime && (call[1] & TIMER_ABSTIME) != 0)
    wanted.it_value = for_kernel(*timer, wanted.it_value);
  Outcome done{};
  if (has_input) call[input_of(call)] = os::to_word(&wanted);
  if (output_of(call) != 0) call[output_of(call)] = os::to_word(&done.old);
  done.result = call_directly(call);
  if (done.result == 0 && is_for_interval_timer(call) && call.integer(0) != ITIMER_REAL) {
    const auto setting = std::bit_cast<itimerval>(wanted);
    auto old = std::bit_cast<itimerval>(done.old);
    exchange_cpu_timer(call.integer(0), only_reads(call) ? nullptr : &setting, old);
    done.old = std::bit_cast<Setting>(old);
  }
  return done;
}

long create_on_supervisor(Timer wanted) {
  const bool is_entered = wanted.thread != 0 || wanted.timed_thread != 0 || wanted.alarm ||
                          observers.any(&Observer::snapshots_process);
  Timer* entry = std::ranges::find(posix_timers.table, false, &Timer::is_used);
  if (is_entered && entry == std::end(posix_timers.table)) return -EAGAIN;
  if (const long result = wanted.create(wanted.id); result != 0) return result;
  if (is_entered) *entry = wanted;
  if (wanted.alarm) ++posix_timers.alarm_count;
  return wanted.id;
}

void ring(Timer& timer, long expirations) {
  if (timer.has_event && timer.event.sigev_notify == SIGEV_NONE) return;
  siginfo_t info{};
  info.si_signo = timer.has_event ? timer.event.sigev_signo : SIGALRM;
  info.si_code = SI_TIMER;
  info.si_timerid = timer.id;
  info.si_overrun = static_cast<int>(std::min<long>(expirations - 1, INT_MAX));
  info.si_value = timer.has_event ? timer.event.sigev_value : sigval{.sival_int = timer.id};
  route_signal(info);
}

}  // namespace

void note_overrun(uint32_t timer, int count) { overruns[timer % kMostTimers] = {timer + 1, count}; }

long on_timer_call(Call& call) {
  const size_t input = input_of(call);
  const size_t output = output_of(call);
  Setting wanted{};
  if (input != 0 && call[input] != 0 && !read_user(wanted, call[input])) return -EFAULT;
  const Outcome outcome = on_supervisor([call, wanted] { return call_on_supervisor(call, wanted); });
  if (call.number == SYS_setitimer && outcome.result == 0 && call.integer(0) != ITIMER_REAL)
    spread_cpu_timers();
  if (os::failed(outcome.result)) return outcome.result;
  if (call.number == SYS_timer_getoverrun) return overrun_of(call.integer(0), outcome.result);
  if (call.number == SYS_timer_settime) note_overrun(call.integer(0), 0);
  if (output == 0) return outcome.result;
  return only_reads(call) && call[output] == 0 ? -EFAULT : write_optional(call[output], outcome.old);
}

long on_timer_create(Call& call) {
  if (int old = 0; !read_user(old, call[2]) || !write_user(call[2], old)) return -EFAULT;
  Timer wanted{};
  wanted.is_used = true;
  wanted.has_event = call[1] != 0;
  if (wanted.has_event && !read_user(wanted.event, call[1])) return -EFAULT;
  if (wanted.has_event && wanted.event.sigev_notify == SIGEV_THREAD_ID) {
    wanted.thread = wanted.event._sigev_un._tid;
    if (find_thread_by_id(wanted.thread) == nullptr) return -EINVAL;
    wanted.event.sigev_notify = SIGEV_SIGNAL;
  }
  const clockid_t clock = call.integer(0);
  if (is_process_clock(clock)) wanted.alarm = CpuAlarm(kind_of_clock(clock));
  wanted.clock = wanted.alarm ? CLOCK_MONOTONIC : clock_for_timer(clock);
  if (const Thread* timed = find_live_thread(pid_of_clock(wanted.clock))) wanted.timed_thread = timed->id();
  wanted.earlier = earlier_cpu_time(clock);
  const long timer = on_supervisor([wanted] { return create_on_supervisor(wanted); });
  return os::failed(timer) ? timer : write_user(call[2], static_cast<int>(timer)) ? 0 : -EFAULT;
}

void tend_timers(Duration& sleep) {
  size_t left = posix_timers.alarm_count;
  for (Timer* timer = posix_timers.table; left != 0; ++timer) {
    if (!timer->is_used || !timer->alarm) continue;
    --left;
    if (const long expirations = timer->alarm->take_expirations(sleep); expirations != 0)
      ring(*timer, expirations);
  }
}

long on_mq_notify(Call& call) {
  sigevent event{};
  std::array<char, 32> cookie{};
  if (call[1] != 0 && !read_user(event, call[1])) return -EFAULT;
  const bool has_cookie = call[1] != 0 && event.sigev_notify == SIGEV_THREAD;
  if (has_cookie && !read_user(cookie, os::to_word(event.sigev_value.sival_ptr))) return -EFAULT;
  return on_supervisor([call, event, cookie, has_cookie]() mutable {
    if (has_cookie) event.sigev_value.sival_ptr = cookie.data();
    return os::sys(SYS_mq_notify, call[0], call[1] != 0 ? &event : nullptr);
  });
}

pid_t timer_target(const siginfo_t& info) {
  const Timer* entry = info.si_code == SI_TIMER ? find_timer(info.si_timerid) : nullptr;
  return entry == nullptr ? 0 : entry->thread;
}

std::span<Timer> timer_table() { return posix_timers.table; }

}  // namespace nv::process
