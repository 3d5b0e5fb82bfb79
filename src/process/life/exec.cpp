// exec, which must replace the first process whichever thread calls it.
//
// The supervisor makes the call. If it succeeds, the kernel ends the main thread, and with it every worker.
// If it fails, they all go on.
#include <fcntl.h>
#include <linux/prctl.h>
#include <sched.h>
#include <sys/resource.h>

#include <climits>

#include "os/text.h"
#include "process/calls/calls.h"
#include "process/calls/seccomp.h"
#include "process/life/children.h"
#include "process/life/death.h"
#include "process/life/supervisor.h"
#include "process/observer.h"
#include "process/signals/own_signals.h"
#include "process/signals/queues.h"
#include "process/signals/routing.h"
#include "process/signals/stops.h"
#include "process/signals/timers/cpu_timers.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

// The caller's memory may be out of the supervisor's sight, so everything is copied here.
struct Request {
  os::Lock lock;
  char path[PATH_MAX];
  char* pointers[1 << 18];
  char strings[6 * kMiB];  // The most that the kernel accepts.
  size_t pointers_used;
  size_t strings_used;

  void abandon() { lock.reset(); }
};
NV_SHARED_STATE(Request, request, /*fork=*/&Request::abandon, /*resume=*/os::kKept);

// What a new program inherits from the thread that starts it.
struct Inheritance {
  SignalSet mask;
  SignalSet pending;
  bool no_new_privileges;
  long priority;
  cpu_set_t affinity;
};

// Returns the index of the first pointer, or an error.
long copy_vector(long vector) {
  const size_t first = request.pointers_used;
  for (long string = 1; string != 0; vector += sizeof string) {
    string = 0;
    if (vector != 0 && !read_user(string, vector)) return -EFAULT;
    if (request.pointers_used == std::size(request.pointers)) return -E2BIG;
    char* copy = request.strings + request.strings_used;
    request.pointers[request.pointers_used++] = string == 0 ? nullptr : copy;
    if (string == 0) break;
    const long length = read_user_string(copy, sizeof request.strings - request.strings_used, string);
    if (length < 0) return length;
    request.strings_used += length + 1;
  }
  return static_cast<long>(first);
}

long exec_on_supervisor(const Call& call, const Inheritance& inherited) {
  if (inherited.no_new_privileges) os::sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  cpu_set_t own_affinity{};
  os::sys(SYS_sched_getaffinity, 0, sizeof own_affinity, &own_affinity);
  os::sys(SYS_sched_setaffinity, 0, sizeof inherited.affinity, &inherited.affinity);
  os::sys(SYS_setpriority, PRIO_PROCESS, 0, 20 - inherited.priority);
  os::sys(SYS_prctl, PR_SET_PDEATHSIG, family.parent_death_signal.load());
  end_sentry();
  reap_workers();
  hand_back_cpu_timers();
  await_wake_up();
  route_pending_signals();
  // A poke that had to go to the whole process would outlast the exec.
  const timespec no_wait{};
  const SignalSet poke = ~signals_for_supervisor();
  const bool took_poke = os::sys(SYS_rt_sigtimedwait, &poke, nullptr, &no_wait, sizeof poke) > 0;
  // Our handler cannot run on this thread, so what the new program will not block is ignored or fatal
  // meanwhile.
  std::array<Action, kSignalCount + 1> ours{};
  for (int signal = 1; signal <= kSignalCount; ++signal) {
    const Action wanted{is_set_to_ignore(signal) ? kIgnore : kDefault, 0, 0, 0};
    // A poke may still be on its way to the main thread.
    os::sys(SYS_rt_sigaction, signal, signal == kPokeSignal ? nullptr : &wanted, &ours[signal],
            sizeof wanted.mask);
    if ((inherited.pending & bit(signal)) != 0) os::sys(SYS_tkill, os::sys(SYS_gettid), signal);
  }
  const SignalSet mask = set_real_mask(inherited.mask);
  const long result = call_directly(call);
  set_real_mask(mask);
  os::sys(SYS_sched_setaffinity, 0, sizeof own_affinity, &own_affinity);
  for (int signal = 1; signal <= kSignalCount; ++signal) set_real_action(signal, ours[signal]);
  // They are still in the program's own queues.
  while (os::sys(SYS_rt_sigtimedwait, &inherited.pending, nullptr, &no_wait, sizeof inherited.pending) > 0) {
  }
  if (took_poke) send_own_signal(family.root, family.root, kPokeSignal);
  watch_parent();
  recheck_children();
  return result;
}

// The pid stays, so a worker that has yet to tie itself to the main thread could not tell that this is gone.
long exec_once_all_are_tied(const Call& call, const Inheritance& inherited) {
  const auto would_survive = [](const Thread& thread) { return thread.live() && thread.untied; };
  for (;; os::sleep_for(200us)) {
    std::optional<WorldStop> stop;
    for (Observer* observer : observers) {
      if (const long refusal = observer->before_exec(stop); refusal != 0) return refusal;
    }
    if (!stop) stop.emplace(Caller::kProgramThread);
    const long result = std::ranges::none_of(all_threads(), would_survive)
                            ? on_supervisor([call, inherited] { return exec_on_supervisor(call, inherited); })
                            : 0;
    observers.notify(&Observer::exec_failed);
    if (result != 0) return result;
  }
}

long copy_and_exec(const Call& call) {
  request.pointers_used = request.strings_used = 0;
  const long length = read_user_string(request.path, sizeof request.path, call[1]);
  if (length < 0) return length == -E2BIG ? -ENAMETOOLONG : length;
  const long arguments = copy_vector(call[2]);
  const long environment = arguments < 0 ? arguments : copy_vector(call[3]);
  if (environment < 0) return environment;
  // A search along PATH fails many times, and should not disturb the store each time.
  if (length != 0 && os::sys(SYS_faccessat, call[0], &request.path[0], F_OK) == -ENOENT) return -ENOENT;

  Inheritance inherited{self.thread->mask,
                        pending_signals() & self.thread->mask,
                        os::sys(SYS_prctl, PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1,
                        os::sys(SYS_getpriority, PRIO_PROCESS, 0),
                        {}};
  os::sys(SYS_sched_getaffinity, 0, sizeof inherited.affinity, &inherited.affinity);
  const Call copy = make_call(SYS_execveat, call[0], &request.path[0], &request.pointers[arguments],
                              &request.pointers[environment], call[4]);
  return exec_once_all_are_tied(copy, inherited);
}

}  // namespace

long on_exec(Call& call) {
  yield_to_death();
  if (has_own_filter()) {
    os::warn("exec is refused: the new program would escape the seccomp filter that this thread installed");
    return -EPERM;
  }
  if (call.number == SYS_execve) call.arguments = {AT_FDCWD, call[0], call[1], call[2], 0};
  {
    const Blocked blocked;
    request.lock.lock();
  }
  const long result = copy_and_exec(call);
  request.lock.unlock();
  return result;
}

}  // namespace nv::process
