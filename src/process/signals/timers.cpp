#include "process/signals/timers.h"

#include <bit>

#include "os/text.h"
#include "process/calls/calls.h"
#include "process/calls/clock_shift.h"
#include "process/calls/cpu_time.h"
#include "process/life/pause.h"
#include "process/life/supervisor.h"
#include "process/signals/cpu_timers.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

// Both kinds of timer describe themselves in 32 bytes.
using Setting = itimerspec;

// The kernel cannot aim a timer at a thread of another process, so the supervisor passes its signals on.
// Other timers are entered only in a program that can be resumed.
struct Timer {
  bool is_used;
  int id;
  pid_t thread;  // Its id, or 0 if the timer is for the process.
  clockid_t clock;
  pid_t timed_thread;  // The id of the one whose CPU time the clock counts, or 0.
  sigevent event;
  bool has_event;
  Setting saved;

  long create(int& created) const {
    return os::sys(SYS_timer_create, clock, has_event ? &event : nullptr, &created);
  }
};

constinit Timer posix_timers[1024] = {};
constinit Setting saved_interval_timers[ITIMER_PROF + 1] = {};

Timer* find_timer(int id) {
  auto* found = std::ranges::find_if(posix_timers, [&](auto& each) { return each.is_used && each.id == id; });
  return found == std::end(posix_timers) ? nullptr : found;
}

// The kernel numbers a process's timers in turn.
void create_again(Timer& timer) {
  if (timer.timed_thread != 0) {
    const Thread* timed = find_thread_by_id(timer.timed_thread);
    // The clock of a thread that has exited never moves again.
    if (timed == nullptr) timer.saved = {};
    timer.clock = clock_for_timer(timer.clock, timed != nullptr ? timed->pid : family.root);
  }
  for (int created = -1; created != timer.id;) {
    if (created >= 0) os::sys(SYS_timer_delete, created);
    const long result = created < timer.id ? timer.create(created) : -EEXIST;
    if (result != 0) os::fatal("cannot create the job's timers again: ", os::Errno{result});
  }
  os::sys(SYS_timer_settime, timer.id, 0, &timer.saved, nullptr);
}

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
    Timer* timer = find_timer(call.integer(0));
    if (call.number == SYS_timer_settime && (call[1] & TIMER_ABSTIME) != 0 && timer != nullptr)
      wanted.it_value = to_real_time(timer->clock, wanted.it_value);
    done.result = call_directly(call);
    if (call.number == SYS_timer_delete && timer != nullptr) timer->is_used = false;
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
  if (int old = 0; !read_user(old, call[2]) || !write_user(call[2], old)) return -EFAULT;
  sigevent event{};
  const bool has_event = call[1] != 0;
  if (has_event && !read_user(event, call[1])) return -EFAULT;
  const pid_t thread = has_event && event.sigev_notify == SIGEV_THREAD_ID ? event._sigev_un._tid : 0;
  if (thread != 0 && find_thread_by_id(thread) == nullptr) return -EINVAL;
  if (thread != 0) event.sigev_notify = SIGEV_SIGNAL;
  const clockid_t clock = clock_for_timer(call.integer(0));
  const Thread* timed = find_live_thread(pid_of_clock(clock));
  Timer wanted{true, 0, thread, clock, timed != nullptr ? timed->id() : 0, event, has_event, {}};
  const long timer = on_supervisor([wanted]() mutable -> long {
    const bool is_entered = wanted.thread != 0 || saver != nullptr;
    Timer* entry = std::ranges::find(posix_timers, false, &Timer::is_used);
    if (is_entered && entry == std::end(posix_timers)) return -EAGAIN;
    const long result = wanted.create(wanted.id);
    if (result == 0 && is_entered) *entry = wanted;
    return result == 0 ? wanted.id : result;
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
  const Timer* entry = info.si_code == SI_TIMER ? find_timer(info.si_timerid) : nullptr;
  return entry == nullptr ? nullptr : find_thread_by_id(entry->thread);
}

void forget_timers() {
  for (Timer& timer : posix_timers) {
    if (timer.is_used) timer.is_used = false;
  }
}

void save_timers() {
  for (int which = 0; which <= ITIMER_PROF; ++which)
    os::sys(SYS_getitimer, which, &saved_interval_timers[which]);
  for (Timer& timer : posix_timers) {
    if (timer.is_used) os::sys(SYS_timer_gettime, timer.id, &timer.saved);
  }
}

void revive_timers() {
  for (int which = 0; which <= ITIMER_PROF; ++which) {
    auto setting = std::bit_cast<itimerval>(saved_interval_timers[which]);
    // A repeating timer reads as stopped from when it fires until its signal is taken.
    if (which == ITIMER_REAL && !timerisset(&setting.it_value)) setting.it_value = setting.it_interval;
    os::sys(SYS_setitimer, which, &setting, nullptr);
  }
  std::ranges::sort(posix_timers, {}, &Timer::id);
  for (Timer& timer : posix_timers) {
    if (timer.is_used) create_again(timer);
  }
}

}  // namespace nv::process
