#include "process/signals/cpu_timers.h"

#include "process/safepoint.h"

namespace nv::process {
namespace {

struct CpuTimer {
  itimerval setting;
  std::atomic<uint32_t> version;
  std::atomic<bool> fired;
};

// Indexed as setitimer numbers them, so the first is not used.
constinit CpuTimer timers[ITIMER_PROF + 1] = {};
NV_PER_THREAD uint32_t applied[ITIMER_PROF + 1] = {};

}  // namespace

void share_cpu_timer(int which, const itimerval& setting) {
  timers[which].setting = setting;
  timers[which].fired = false;
  ++timers[which].version;
  ++world_changes;
  for (Thread& thread : all_threads()) {
    if (thread.live() && &thread != self.thread) poke(thread);
  }
  self.attention = true;
}

void adopt_cpu_timers() {
  for (const int which : {ITIMER_VIRTUAL, ITIMER_PROF}) {
    os::sys(SYS_getitimer, which, &timers[which].setting);
    timers[which].fired = false;
    timers[which].version = timerisset(&timers[which].setting.it_value) ? 1 : 0;
  }
}

void follow_cpu_timers(bool is_new_thread) {
  if (self.index == kMainThread) return;
  for (const int which : {ITIMER_VIRTUAL, ITIMER_PROF}) {
    if (is_new_thread) applied[which] = 0;
    const uint32_t version = timers[which].version;
    if (std::exchange(applied[which], version) != version)
      os::sys(SYS_setitimer, which, &timers[which].setting, nullptr);
  }
}

bool claim_cpu_timer_signal(int signal) {
  CpuTimer& timer = timers[signal == SIGPROF ? ITIMER_PROF : ITIMER_VIRTUAL];
  if (timer.version == 0) return true;
  return timerisset(&timer.setting.it_value) &&
         (timerisset(&timer.setting.it_interval) || !timer.fired.exchange(true));
}

}  // namespace nv::process
