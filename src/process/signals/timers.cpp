#include "process/signals/timers.h"

#include <bit>

#include "os/text.h"
#include "process/calls/calls.h"
#include "process/calls/cpu_time.h"
#include "process/life/supervisor.h"
#include "process/signals/cpu_timers.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

// The kernel cannot aim a timer at a thread of another process, so the supervisor passes its signals on.
struct ThreadTimer {
  int timer;
  pid_t thread;  // 0 if the entry is free.
};

constinit ThreadTimer thread_timers[1024] = {};

ThreadTimer* find_timer(int timer) {
  auto* found = std::ranges::find_if(thread_timers,
                                     [&](auto& each) { return each.thread != 0 && each.timer == timer; });
  return found == std::end(thread_timers) ? nullptr : found;
}

// Both kinds of timer describe themselves in 32 bytes.
using Setting = itimerspec;

struct Outcome {
  long result;
  Setting old;
};

}  // namespace

long on_timer_call(Call& call) {
  // Argument 0 is never a pointer, so it can stand for none.
  const size_t input = call.number == SYS_setitimer ? 1 : call.number == SYS_timer_settime ? 2 : 0;
  const bool only_reads = call.number == SYS_getitimer || call.number == SYS_timer_gettime;
  const size_t output = only_reads ? 1 : input != 0 ? input + 1 : 0;
  Setting wanted{};
  if (input != 0 && call[input] != 0 && !read_user(wanted, call[input])) return -EFAULT;
  const Outcome outcome = on_supervisor([call, wanted, input, output]() mutable {
    Outcome done{};
    if (input != 0 && call[input] != 0) call[input] = os::to_word(&wanted);
    if (output != 0) call[output] = os::to_word(&done.old);
    done.result = call_directly(call);
    ThreadTimer* deleted = call.number == SYS_timer_delete ? find_timer(call.integer(0)) : nullptr;
    if (deleted != nullptr) deleted->thread = 0;
    return done;
  });
  if (call.number == SYS_setitimer && outcome.result == 0 && call.integer(0) != ITIMER_REAL) {
    share_cpu_timer(call.integer(0), std::bit_cast<itimerval>(wanted));
  }
  if (output == 0 || os::failed(outcome.result)) return outcome.result;
  return only_reads && call[output] == 0 ? -EFAULT : write_optional(call[output], outcome.old);
}

long on_timer_create(Call& call) {
  if (is_process_clock(call.integer(0))) {
    os::warn("a POSIX timer on the process's CPU time is not supported once threads run; setitimer is");
    return -ENOTSUP;
  }
  sigevent event{};
  const bool has_event = call[1] != 0;
  if (has_event && !read_user(event, call[1])) return -EFAULT;
  const pid_t thread = has_event && event.sigev_notify == SIGEV_THREAD_ID ? event._sigev_un._tid : 0;
  if (thread != 0 && find_live_thread(thread) == nullptr) return -EINVAL;
  if (thread != 0) event.sigev_notify = SIGEV_SIGNAL;
  const long timer =
      on_supervisor([clock = clock_for_timer(call.integer(0)), event, has_event, thread]() -> long {
        ThreadTimer* entry = std::ranges::find(thread_timers, 0, &ThreadTimer::thread);
        if (thread != 0 && entry == std::end(thread_timers)) return -EAGAIN;
        int created = 0;
        const long result = os::sys(SYS_timer_create, clock, has_event ? &event : nullptr, &created);
        if (result == 0 && thread != 0) *entry = {created, thread};
        return result == 0 ? created : result;
      });
  return os::failed(timer) ? timer : write_user(call[2], static_cast<int>(timer)) ? 0 : -EFAULT;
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

Thread* timer_target(const siginfo_t& info) {
  const ThreadTimer* entry = info.si_code == SI_TIMER ? find_timer(info.si_timerid) : nullptr;
  return entry == nullptr ? nullptr : find_live_thread(entry->thread);
}

void forget_timers() { std::ranges::fill(thread_timers, ThreadTimer{}); }

}  // namespace nv::process
