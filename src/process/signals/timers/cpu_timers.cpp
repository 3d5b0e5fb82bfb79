#include "process/signals/timers/cpu_timers.h"

#include <sys/resource.h>

#include "os/time_values.h"
#include "process/life/death.h"
#include "process/life/supervisor.h"
#include "process/safepoint.h"
#include "process/signals/routing.h"
#include "process/signals/timers/cpu_alarm.h"

namespace nv::process {
namespace {

constexpr Duration kSlowestProfiler = 100ms;

struct CpuTimer {
  itimerval copied;  // What each worker's is set to.
  std::atomic<uint32_t> version;
  std::atomic<bool> is_profilers;
  CpuAlarm alarm;
};

// Indexed as setitimer numbers them, so the first is not used.
using CpuTimers = std::array<CpuTimer, ITIMER_PROF + 1>;
using Versions = std::array<uint32_t, ITIMER_PROF + 1>;
NV_SHARED_STATE(CpuTimers, cpu_timers, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_THREAD_STATE(Versions, applied, /*fork=*/os::kKept, /*resume=*/os::kKept);

void set_cpu_timer(int which, const itimerval& wanted) {
  CpuTimer& timer = cpu_timers[which];
  const CpuAlarm::Setting setting{os::to_duration(wanted.it_interval), os::to_duration(wanted.it_value)};
  timer.is_profilers = std::min(setting.interval, setting.value) != 0ns &&
                       std::max(setting.interval, setting.value) <= kSlowestProfiler;
  timer.copied = timer.is_profilers ? wanted : itimerval{};
  timer.alarm = CpuAlarm(which == ITIMER_VIRTUAL ? kUserOnly : kUserAndSystem);
  if (!timer.is_profilers) timer.alarm.set(setting, false);
  ++timer.version;
}

void send_as_kernel(int signal) {
  siginfo_t info{};
  info.si_signo = signal;
  info.si_code = SI_KERNEL;
  post_from_outside(info, nullptr);
}

// As the kernel does, this repeats the signal each second by raising the soft limit.
void enforce_cpu_limit(Duration& sleep) {
  rlimit limit{};
  if (os::sys(SYS_getrlimit, RLIMIT_CPU, &limit) != 0 || limit.rlim_cur > INT_MAX) return;
  const Duration left = std::chrono::seconds(limit.rlim_cur) - cpu_time_of_this_run();
  sleep = std::min(sleep, real_time_for(left));
  if (left > 0ns) return;
  if (limit.rlim_cur >= limit.rlim_max) return ask_for_end({Ending::kSignal, SIGKILL});
  ++limit.rlim_cur;
  os::sys(SYS_setrlimit, RLIMIT_CPU, &limit);
  send_as_kernel(SIGXCPU);
}

}  // namespace

void exchange_cpu_timer(int which, const itimerval* wanted, itimerval& old) {
  if (!cpu_timers[which].is_profilers) {
    const CpuAlarm::Setting left = cpu_timers[which].alarm.get();
    old = {os::to_timeval(left.interval), os::to_timeval(left.value)};
  }
  if (wanted == nullptr) return;
  set_cpu_timer(which, *wanted);
  ask_for_chores();
}

void hand_back_cpu_timers() {
  for (const int which : {ITIMER_VIRTUAL, ITIMER_PROF}) {
    if (cpu_timers[which].is_profilers) continue;
    itimerval left{};
    exchange_cpu_timer(which, nullptr, left);
    os::sys(SYS_setitimer, which, &left, nullptr);
  }
}

void spread_cpu_timers() {
  ++world_changes;
  for (Thread& thread : all_threads()) {
    if (thread.live() && &thread != self.thread) poke(thread);
  }
  self.attention = true;
}

void adopt_cpu_timers() {
  for (const int which : {ITIMER_VIRTUAL, ITIMER_PROF}) {
    itimerval setting{};
    os::sys(SYS_getitimer, which, &setting);
    set_cpu_timer(which, setting);
    cpu_timers[which].version = cpu_timers[which].is_profilers ? 1 : 0;
  }
}

void follow_cpu_timers(bool is_new_thread) {
  if (self.index == kMainThread) return;
  for (const int which : {ITIMER_VIRTUAL, ITIMER_PROF}) {
    if (is_new_thread) applied[which] = 0;
    const uint32_t version = cpu_timers[which].version;
    if (std::exchange(applied[which], version) != version)
      os::sys(SYS_setitimer, which, &cpu_timers[which].copied, nullptr);
  }
}

bool is_profilers_signal(int signal) {
  return cpu_timers[signal == SIGPROF ? ITIMER_PROF : ITIMER_VIRTUAL].is_profilers;
}

void tend_cpu_timers(Duration& sleep) {
  if (cpu_timers[ITIMER_VIRTUAL].alarm.take_expirations(sleep) != 0) send_as_kernel(SIGVTALRM);
  if (cpu_timers[ITIMER_PROF].alarm.take_expirations(sleep) != 0) send_as_kernel(SIGPROF);
  enforce_cpu_limit(sleep);
}

}  // namespace nv::process
