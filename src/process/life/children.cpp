#include "process/life/children.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include "os/atomic.h"
#include "process/calls/calls.h"
#include "process/calls/usage.h"
#include "process/life/death.h"
#include "process/life/supervisor.h"
#include "process/observer.h"
#include "process/signals/own_signals.h"
#include "process/signals/queues.h"
#include "process/signals/routing.h"
#include "process/signals/stops.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

constexpr pid_t kReserved = -1;

struct Children {
  static constexpr size_t kMostAdopted = 4096;

  std::atomic<pid_t> adopted[kMostAdopted];
  pid_t announced[kMostAdopted];
  std::atomic<size_t> adopted_used;
  os::FutexWord events;  // Changes whenever a child of the program's may have something to report.
  std::atomic<bool> has_suspects;
  Duration last_look;

  void forget_all() {
    const size_t used = adopted_used.exchange(0);
    std::fill_n(adopted, used, 0);
    std::fill_n(announced, used, 0);
  }
};
NV_SHARED_STATE(Children, children, /*fork=*/&Children::forget_all, /*resume=*/os::kKept);

struct Report {
  long result;
  siginfo_t info;
  rusage usage;

  bool is_news() const { return result == 0 && info.si_pid != 0; }
  bool is_death() const { return is_news() && info.si_code <= CLD_DUMPED; }
};

Report poll_child(int type, long id, int options) {
  Report report{};
  report.result = os::sys(SYS_waitid, type, id, &report.info, options | WNOHANG, &report.usage);
  return report;
}

std::span<std::atomic<pid_t>> adoptions() { return {children.adopted, children.adopted_used.load()}; }

// Until a dying program has gone, its other threads and the flusher may still commit. They must go on finding
// a killed thread where it was, or half of its region would count as finished.
void free_slot(Thread& worker) {
  if (!worker.live() || !is_program_dying()) worker.life = Life::kFree;
}

bool reap(Thread& worker) {
  if (!worker.registered) return false;
  const Report report = poll_child(P_PID, worker.pid, WEXITED | __WALL);
  if (!report.is_news()) return true;
  account_for_reaped_thread(worker, report.usage);
  if (worker.life != Life::kExited) {
    ask_for_end(report.info.si_code == CLD_EXITED ? Ending{Ending::kAbandon, report.info.si_status}
                                                  : Ending{Ending::kSignal, report.info.si_status});
  }
  worker.pid = 0;
  worker.registered = false;
  worker.interrupted = false;
  free_slot(worker);
  return true;
}

Report poll_programs_children(int type, long id, int options) {
  if (type == P_PID && find_thread_by_pid(static_cast<pid_t>(id)) != nullptr) return {-ECHILD, {}, {}};
  constexpr int kByPidfd = 3;  // P_PIDFD, which the headers of glibc 2.34 lack.
  const bool one_child = type == P_PID || type == kByPidfd;
  Report report = poll_child(type, id, options | (one_child ? static_cast<int>(__WALL) : 0));
  const long group = type == P_PGID && id == 0 ? os::sys(SYS_getpgid, 0) : id;
  for (const std::atomic<pid_t>& child : adoptions()) {
    if (one_child || report.is_news() || (report.result != 0 && report.result != -ECHILD)) break;
    if (child <= 0 || (type == P_PGID && os::sys(SYS_getpgid, child.load()) != group)) continue;
    if (const Report own = poll_child(P_PID, child, options | __WALL); own.result == 0) report = own;
  }
  return report;
}

Report collect_child(int type, long id, int options) {
  const Report report = poll_programs_children(type, id, options);
  if (!report.is_death() || (options & WNOWAIT) != 0) return report;
  account_for_reaped_child(report.usage);
  observers.notify(&Observer::child_reaped, report.info.si_status != 0);
  for (size_t index = 0; index < children.adopted_used; ++index) {
    if (children.adopted[index] == report.info.si_pid)
      children.adopted[index] = children.announced[index] = 0;
  }
  return report;
}

// As with the kernel, a child's SIGCHLD is pending by the time that a wait returns the child.
Report announce_and_collect(int type, long id, int options) {
  const Report found = poll_programs_children(type, id, options | WNOWAIT);
  if (!found.is_news()) return found;
  announce_adopted_deaths();
  route_pending_signals();
  return collect_child(type, id, options);
}

int wait_status(const siginfo_t& info) {
  switch (info.si_code) {
    case CLD_EXITED: return W_EXITCODE(info.si_status, 0);
    case CLD_KILLED: return info.si_status;
    case CLD_DUMPED: return info.si_status | WCOREFLAG;
    case CLD_CONTINUED: return __W_CONTINUED;
    default: return W_STOPCODE(info.si_status);
  }
}

Report await_child(int type, long id, int options) {
  options &= ~static_cast<int>(__WALL | __WCLONE | __WNOTHREAD);
  for (;;) {
    const uint32_t events = children.events;
    const Report report = on_supervisor([=] { return announce_and_collect(type, id, options); });
    if (report.result != 0 || report.is_news() || (options & WNOHANG) != 0) return report;
    Call sleep = make_call(SYS_futex, &children.events, 0, events);
    // A child's news comes before an interruption by its own SIGCHLD.
    if (const long result = pass(sleep); was_interrupted(result) && children.events == events)
      return {result, {}, {}};
  }
}

}  // namespace

NV_SHARED_STATE(std::atomic<bool>, workers_must_exit, /*fork=*/os::kReset, /*resume=*/os::kKept);
NV_SHARED_STATE(std::atomic<bool>, has_started_process, /*fork=*/os::kKept, /*resume=*/os::kKept);

std::atomic<pid_t>* reserve_adoption() {
  for (size_t index = 0; index < std::size(children.adopted); ++index) {
    if (pid_t expected = 0; !children.adopted[index].compare_exchange_strong(expected, kReserved)) continue;
    os::raise_to(children.adopted_used, index + 1);
    return &children.adopted[index];
  }
  return nullptr;
}

bool has_children() { return poll_programs_children(P_ALL, 0, WEXITED | WNOWAIT).result == 0; }

bool is_child(pid_t pid) { return poll_programs_children(P_PID, pid, WEXITED | WNOWAIT).result == 0; }

bool has_workers() {
  return std::ranges::any_of(all_threads().subspan(1),
                             [](const Thread& thread) { return thread.life != Life::kFree; });
}

void suspect_dead_worker() { children.has_suspects = true; }

// A look costs in proportion to the threads, so those that end in a burst share one.
bool reap_suspects() {
  constexpr Duration kRestPerThread = 4us;
  constexpr long kFewThreads = 64;
  const long count = std::ssize(all_threads());
  if (!children.has_suspects ||
      (count > kFewThreads && os::now() - children.last_look < count * kRestPerThread))
    return !children.has_suspects;
  children.has_suspects = false;
  if (!reap_workers()) children.has_suspects = true;
  children.last_look = os::now();
  return !children.has_suspects;
}

bool has_stopped_worker() {
  const auto has_stopped = [](int type, pid_t pid) {
    return poll_child(type, pid, WSTOPPED | WNOWAIT | static_cast<int>(__WCLONE)).is_news();
  };
  return has_stopped(P_ALL, 0) && std::ranges::any_of(all_threads().subspan(1), [&](const Thread& thread) {
           return thread.pid > 0 && has_stopped(P_PID, thread.pid);
         });
}

bool reap_workers() {
  // The kernel finds a child by its pid at once, and any other by a search.
  for (Thread& thread : all_threads().subspan(1)) {
    if (thread.life == Life::kExited) reap(thread);
  }
  for (;;) {
    const Report dead = poll_child(P_ALL, 0, WEXITED | WNOWAIT | static_cast<int>(__WCLONE));
    if (!dead.is_news()) return true;
    if (is_sentry(dead.info.si_pid) && bury_sentry()) continue;
    Thread* worker = find_thread_by_pid(dead.info.si_pid);
    if (worker != nullptr && reap(*worker)) continue;
    // This child is not ours to reap yet, and it hides those behind it.
    bool settled = true;
    for (Thread& thread : all_threads().subspan(1)) {
      if (thread.life != Life::kFree) settled &= reap(thread);
    }
    return settled;
  }
}

void signal_workers(int signal) {
  for (const Thread& thread : all_threads().subspan(1)) {
    if (const pid_t pid = thread.pid; pid > 0) os::sys(SYS_kill, pid, signal);
  }
}

void end_workers() {
  end_sentry();
  workers_must_exit = true;
  // A worker may start another just before it is killed.
  for (bool found = true; std::exchange(found, false);) {
    signal_workers(SIGKILL);
    for (Thread& thread : all_threads().subspan(1)) {
      const pid_t pid = thread.pid.exchange(0);
      if (pid <= 0) continue;
      if (os::sys(SYS_kill, pid, SIGKILL) == 0) {
        os::sys_retrying(SYS_wait4, pid, nullptr, __WALL, nullptr);
      } else {
        send_own_signal(pid, pid, kPokeSignal);
      }
      free_slot(thread);
      found = true;
    }
  }
}

void announce_adopted_deaths() {
  for (size_t index = 0; index < children.adopted_used; ++index) {
    const pid_t child = children.adopted[index];
    if (child <= 0 || children.announced[index] == child) continue;
    const Report report = poll_child(P_PID, child, WEXITED | WNOWAIT | static_cast<int>(__WCLONE));
    if (!report.is_news()) continue;
    children.announced[index] = child;
    announce_child(report.info);
  }
}

void recheck_children() {
  const Report report = poll_programs_children(P_ALL, 0, WEXITED | WSTOPPED | WCONTINUED | WNOWAIT);
  if (report.is_news()) announce_child(report.info);
}

void announce_child(const siginfo_t& info) {
  // Workers that stop and continue send SIGCHLD too, and it does not queue.
  if (find_thread_by_pid(info.si_pid) != nullptr || (is_sentry(info.si_pid) && info.si_code > CLD_DUMPED))
    return recheck_children();
  const Action action = peek_action(SIGCHLD);
  if (action.handler == kIgnore || (action.flags & SA_NOCLDWAIT) != 0) {
    while (collect_child(P_ALL, 0, WEXITED).is_news()) {
    }
  }
  ++children.events;
  os::futex_wake(children.events);
  siginfo_t signal = info;
  signal.si_signo = SIGCHLD;
  const bool unwanted = info.si_code > CLD_DUMPED && (action.flags & SA_NOCLDSTOP) != 0;
  if (action.handler != kIgnore && !unwanted) post_signal(signal, nullptr, Caller::kBackgroundThread);
}

long on_wait(Call& call) {
  if (call.number == SYS_waitid) {
    const Report report = await_child(call.integer(0), call.integer(1), call.integer(3));
    if (report.result != 0) return report.result;
    return write_optional(call[2], report.info) | write_optional(call[4], report.usage);
  }
  const pid_t pid = call.integer(0);
  if ((call.integer(2) & (WEXITED | WNOWAIT)) != 0) return -EINVAL;
  const int type = pid > 0 ? P_PID : pid == -1 ? P_ALL : P_PGID;
  const Report report = await_child(type, std::abs(long{pid}), call.integer(2) | WEXITED);
  if (!report.is_news()) return report.result;
  const long result =
      write_optional(call[1], wait_status(report.info)) | write_optional(call[3], report.usage);
  return result != 0 ? result : report.info.si_pid;
}

}  // namespace nv::process
