#include "process/signals/stops.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/prctl.h>
#include <sched.h>
#include <sys/wait.h>

#include "arch/jumps.h"
#include "os/files/process_status.h"
#include "os/memory.h"
#include "os/text.h"
#include "process/calls/seccomp.h"
#include "process/life/children.h"
#include "process/life/runtime_threads.h"
#include "process/life/supervisor.h"
#include "process/signals/real.h"
#include "process/signals/routing.h"

namespace nv::process {
namespace {

constexpr Duration kSentryPeriod = 100ms;
// A stop of the first process would discard a SIGCONT that had followed the worker's SIGSTOP at once.
constexpr Duration kStopGrace = 50ms;
// A worker that is starved of time handles its SIGCONT late.
constexpr Duration kLatestContinue = 5s;
constexpr size_t kSentryStackSize = 64 * kKiB;

struct Stops {
  std::atomic<pid_t> sentry;  // The latest, whose signals may still be on their way.
  std::atomic<bool> has_sentry;
  std::atomic<bool> is_sentry_wanted;
  bool is_sentry_impossible;
  Address sentry_stack;
  std::atomic<int> stoppers;  // Who is stopping the workers, and will see to it that they go on.
  std::atomic<bool> workers_await_continue;
  Duration suspected_since;
  std::atomic<Duration> job_control_until;
};
NV_SHARED_STATE(Stops, group_stop, /*fork=*/os::kReset, /*resume=*/os::kReset);

void stop_workers() {
  group_stop.workers_await_continue = true;
  signal_workers(SIGSTOP);
}

using os::ProcessStatus;

// /proc may number the processes as another namespace does.
long open_parents_state() {
  const ProcessStatus own = ProcessStatus::read_from(os::sys(SYS_open, "/proc/self/stat", O_RDONLY));
  return os::sys(SYS_open, os::Text::of("/proc/", own[ProcessStatus::kParent], "/stat").c_str(), O_RDONLY);
}

[[noreturn]] void keep_watch_for_stop(void* /*unused*/) {
  os::sys(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  if (os::sys(SYS_getppid) != family.root || os::sys(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) != 0)
    os::exit_process(1);
  const long state = open_parents_state();
  if (os::failed(state)) os::exit_process(1);
  const auto is_stopped = [state] { return ProcessStatus::read_from(state)[ProcessStatus::kState] == 'T'; };
  const SignalSet all = ~SignalSet{0};
  const timespec period = os::to_timespec(kSentryPeriod);
  for (;;) {
    // It drops its copies of what the group gets, and lets a SIGCONT among them reach the others first.
    if (os::sys(SYS_rt_sigtimedwait, &all, nullptr, &period, sizeof all) != -EAGAIN) continue;
    if (group_stop.workers_await_continue || group_stop.stoppers != 0 || !is_stopped()) continue;
    ++group_stop.stoppers;
    stop_workers();
    if (!is_stopped()) continue_workers();
    --group_stop.stoppers;
  }
}

void start_sentry() {
  constexpr long kFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED | kWorkerExitSignal;
  const long pid = arch::nv_clone(kFlags, group_stop.sentry_stack + kSentryStackSize, nullptr,
                                  keep_watch_for_stop, nullptr);
  if (os::failed(pid)) return;
  group_stop.sentry = static_cast<pid_t>(pid);
  group_stop.has_sentry = true;
}

}  // namespace

void stop_program(int signal) {
  // A SIGCONT to the group reaches the workers first. If another stop follows before the supervisor has
  // blocked the signal again, it stops the first process alone, and only this keeps the workers from running
  // on.
  const WorldStop stop(Caller::kProgramThread);
  on_supervisor([signal] {
    ++group_stop.stoppers;
    if (signal != SIGSTOP) group_stop.job_control_until = os::kForever;
    signal_workers(SIGSTOP);
    // The real signal, so that the shell sees the right one, and an orphaned job goes on.
    Action ours{};
    const Action by_default{};
    os::sys(SYS_rt_sigaction, signal, &by_default, &ours, sizeof ours.mask);
    os::sys(SYS_tgkill, family.root.load(), runtime_threads.supervisor.id(), signal);
    set_real_mask(set_real_mask(~bit(signal)));
    set_real_action(signal, ours);
    continue_workers();
    if (signal != SIGSTOP) group_stop.job_control_until = os::now() + kLatestContinue;
    --group_stop.stoppers;
  });
}

// Aimed at the supervisor, it does not merge with one for the program. A shell continues the whole group, and
// a worker's late copy of that would discard the next SIGTSTP.
bool pass_on_continue() {
  if (os::now() < group_stop.job_control_until.load()) return false;
  os::sys(SYS_tgkill, family.root.load(), runtime_threads.supervisor.id(), SIGCONT);
  return true;
}

void prepare_sentry() { group_stop.sentry_stack = address_of(os::map_private(kSentryStackSize)); }

void ask_for_sentry() {
  if (!group_stop.is_sentry_wanted.exchange(true)) ask_for_chores();
}

bool is_sentry(pid_t pid) { return pid > 0 && pid == group_stop.sentry; }

void suspect_stopped_worker() {
  if (group_stop.suspected_since == 0ns && has_workers()) group_stop.suspected_since = os::now();
}

void continue_workers() {
  group_stop.workers_await_continue = false;
  signal_workers(SIGCONT);
  // A SIGSTOP to the group stops it too.
  if (group_stop.has_sentry) os::sys(SYS_kill, group_stop.sentry.load(), SIGCONT);
}

void tend_stops(Duration& sleep) {
  // A filter may end the program for the calls that start one.
  group_stop.is_sentry_impossible |= has_filter_everywhere();
  group_stop.is_sentry_wanted = has_workers();
  if (!group_stop.is_sentry_wanted || group_stop.is_sentry_impossible) {
    end_sentry();
  } else if (!group_stop.has_sentry) {
    start_sentry();
  }
  if (group_stop.suspected_since == 0ns) return;
  sleep = std::min(sleep, kStopGrace);
  if (os::now() - group_stop.suspected_since < kStopGrace || group_stop.stoppers != 0) return;
  group_stop.suspected_since = 0ns;
  route_pending_signals();
  if (!has_stopped_worker()) return;
  stop_workers();
  os::sys(SYS_tgkill, family.root.load(), runtime_threads.supervisor.id(), SIGSTOP);
}

void end_sentry() {
  if (!group_stop.has_sentry) return;
  os::sys(SYS_kill, group_stop.sentry.load(), SIGKILL);
  os::sys_retrying(SYS_wait4, group_stop.sentry.load(), nullptr, __WALL, nullptr);
  group_stop.has_sentry = false;
  if (group_stop.stoppers.exchange(0) != 0) continue_workers();
}

bool bury_sentry() {
  if (!group_stop.has_sentry) return false;
  end_sentry();
  group_stop.is_sentry_impossible = true;
  return true;
}

}  // namespace nv::process
