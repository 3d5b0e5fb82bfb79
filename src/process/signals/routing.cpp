#include "process/signals/routing.h"

#include "process/life/children.h"
#include "process/life/supervisor.h"
#include "process/observer.h"
#include "process/signals/own_signals.h"
#include "process/signals/queues.h"
#include "process/signals/stops.h"
#include "process/signals/timers/cpu_timers.h"
#include "process/signals/timers/timers.h"

namespace nv::process {
namespace {

// A signal to the group reaches the first process within microseconds of a worker.
constexpr Duration kGroupSignalSpread = 100ms;
// A worker that is starved of time reports its copy late.
constexpr Duration kLatestCopy = 30s;

// A signal that a worker received from outside. It counts unless the first process has lately had one from
// the same sender, which makes it a copy of a signal to the group.
struct StraySignal {
  struct Direct {
    pid_t sender;
    Duration time;
  };

  std::atomic<pid_t> sender_plus_one;
  std::atomic<uid_t> user;
  std::atomic<Thread*> receiver;
  Duration due;
  std::array<Direct, 8> direct;

  void note_direct(pid_t sender) {
    auto* entry = std::ranges::find(direct, sender, &Direct::sender);
    *(entry != direct.end() ? entry : std::ranges::min_element(direct, {}, &Direct::time)) = {sender,
                                                                                              os::now()};
  }
  bool is_copy(pid_t sender) const {
    return std::ranges::any_of(direct, [&](const Direct& each) {
      return each.sender == sender && each.time != 0ns && os::now() - each.time < kLatestCopy;
    });
  }
};

using Strays = std::array<StraySignal, kSignalCount + 1>;
NV_SHARED_STATE(Strays, strays, /*fork=*/os::kReset, /*resume=*/os::kReset);

}  // namespace

void post_from_outside(const siginfo_t& info, Thread* target) {
  if (observers.any(&Observer::takes_signal, info.si_signo)) return;
  post_signal(info, target, Caller::kBackgroundThread);
}

void route_signal(const siginfo_t& info) {
  if (is_own_signal(info, kSupervisorSignal)) return;
  if (is_own_signal(info, kPokeSignal))
    return static_cast<void>(send_own_signal(family.root, family.root, kPokeSignal));
  if (info.si_signo == SIGCONT) continue_workers();
  if (info.si_signo == SIGCONT && info.si_code == SI_TKILL) return relay_poke();
  if (info.si_signo == SIGCHLD) suspect_stopped_worker();
  if (info.si_signo == kWorkerExitSignal) suspect_dead_worker();
  // The kernel announces the death of each of our parent's threads as if that had sent the signal.
  if (info.si_signo == kWorkerExitSignal && info.si_code == SI_USER && is_or_was_parent(info.si_pid)) {
    return announce_adopted_deaths();
  }
  const bool about_child = info.si_code >= CLD_EXITED && info.si_code <= CLD_CONTINUED;
  // It does not queue, so any one of them may stand for several deaths.
  if (info.si_signo == kWorkerExitSignal) announce_adopted_deaths();
  if (about_child && info.si_signo == SIGCHLD) return announce_child(info);
  if (about_child && info.si_signo == kWorkerExitSignal) return;
  if (info.si_code == SI_KERNEL && (info.si_signo == SIGPROF || info.si_signo == SIGVTALRM) &&
      !is_profilers_signal(info.si_signo)) {
    return;
  }
  if (info.si_code <= 0) strays[info.si_signo].note_direct(info.si_pid);
  // A timer whose thread has exited signals nobody.
  const pid_t addressee = timer_target(info);
  Thread* target = find_thread_by_id(addressee);
  if (addressee == 0 || target != nullptr) post_from_outside(info, target);
}

bool route_one_signal(Duration timeout) {
  const SignalSet all = signals_for_supervisor();
  const timespec limit = os::to_timespec(timeout);
  siginfo_t info{};
  if (os::sys(SYS_rt_sigtimedwait, &all, &info, &limit, sizeof all) <= 0) return false;
  route_signal(info);
  return true;
}

bool route_pending_signals() {
  bool found = false;
  while (route_one_signal(0ns)) found = true;
  return found;
}

void report_signal_to_worker(const siginfo_t& info) {
  strays[info.si_signo].receiver = self.thread;
  strays[info.si_signo].user = info.si_uid;
  strays[info.si_signo].sender_plus_one = info.si_pid + 1;
  wake_supervisor();
}

Duration route_strays() {
  Duration next = os::kForever;
  for (int signal = 1; signal <= kSignalCount; ++signal) {
    StraySignal& stray = strays[signal];
    if (stray.sender_plus_one == 0) continue;
    if (stray.due == 0ns) stray.due = os::now() + kGroupSignalSpread;
    if (os::now() < stray.due) {
      next = kGroupSignalSpread;
      continue;
    }
    route_pending_signals();
    stray.due = 0ns;
    siginfo_t info{};
    info.si_signo = signal;
    info.si_uid = stray.user;
    info.si_pid = stray.sender_plus_one.exchange(0) - 1;
    // The kernel too prefers the thread whose id was used.
    Thread* receiver = stray.receiver;
    if (!stray.is_copy(info.si_pid)) post_from_outside(info, accepts(*receiver, signal) ? receiver : nullptr);
  }
  return next;
}

}  // namespace nv::process
