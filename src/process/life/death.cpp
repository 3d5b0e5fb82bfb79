#include "process/life/death.h"

#include <sys/resource.h>

#include "arch/registers.h"
#include "process/calls/calls.h"
#include "process/life/backtrace.h"
#include "process/life/children.h"
#include "process/life/supervisor.h"
#include "process/life/thread.h"
#include "process/memory/conversion/sharing.h"
#include "process/observer.h"
#include "process/signals/real.h"

namespace nv::process {
namespace {

constexpr SignalSet kCrashes = (kFaults & ~bit(SIGTRAP)) | bit(SIGABRT);

struct Death {
  std::atomic<Ending> ending;
  std::atomic<bool> main_stopped;
  std::atomic<bool> exiting;
  // The signal by which some thread has begun to die. Its backtrace and core take time, and it must not lose
  // a race.
  std::atomic<int> fatal_signal;
  os::Lock report_lock;
};
NV_SHARED_STATE(Death, death, /*fork=*/os::kReset, /*resume=*/os::kKept);

struct OwnDeath {
  bool has_begun;
  Address reported_at;
};
NV_THREAD_STATE(OwnDeath, own_death, /*fork=*/os::kKept, /*resume=*/os::kKept);

[[noreturn]] void raise_fatally(int signal) {
  set_real_action(signal, {});
  os::sys(SYS_tkill, os::sys(SYS_gettid), signal);
  set_real_mask(~bit(signal));
  // The first process of a PID namespace is immune to its own signals.
  os::exit_process(128 + signal);
}

// The backtrace needs the C library, whose locks the crash may have left held. The timer ends a hang in
// there.
void print_last_backtrace(int signal, const ucontext_t& context, bool skips_runtime = false) {
  sigevent event{};
  event.sigev_signo = signal == SIGSEGV || signal == SIGSYS ? SIGABRT : signal;
  set_real_action(event.sigev_signo, {});
  int timer = 0;
  const itimerspec limit{{}, os::to_timespec(3s)};
  if (os::sys(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) != 0) return;
  os::sys(SYS_timer_settime, timer, 0, &limit, nullptr);
  set_real_mask(kAsynchronous & ~bit(event.sigev_signo));
  self.busy = 1;
  print_backtrace(context, skips_runtime);
}

void report_crash(int signal, const ucontext_t& context) {
  os::warn("thread ", self.thread->pid.load(), " crashed with SIG", sigabbrev_np(signal), " at ",
           os::Hex{arch::program_counter(context)});
  if (self.busy == 0 && own_death.reported_at != arch::program_counter(context))
    print_last_backtrace(signal, context);
}

}  // namespace

void abandon_with_backtrace() {
  ucontext_t context{};
  arch::capture_for_unwinding(context);
  print_last_backtrace(SIGABRT, context, true);
  os::abandon_program();
}

void report_denial(const os::Text& line, const ucontext_t& context) {
  if (self.busy != 0 || self.in_gate) return os::print_line(line);
  const InGate in_gate;
  const RuntimeScope scope;
  // Unwinding takes the loader's locks, whose holder may be waiting for this thread to follow a new mapping.
  const Blocked blocked;
  // Keeps reports apart, without ever making this thread wait for long.
  const bool has_turn = death.report_lock.try_lock_for(200ms);
  const int saved_errno = errno;
  os::print_line(line);
  print_backtrace(context);
  if (has_turn) death.report_lock.unlock();
  errno = saved_errno;
  own_death.reported_at = arch::program_counter(context);
}

void ask_for_end(Ending wanted) {
  Ending none{};
  death.ending.compare_exchange_strong(none, wanted);
}

bool is_program_dying() {
  const Ending::Kind kind = death.ending.load().kind;
  return kind == Ending::kAbandon || kind == Ending::kSignal;
}

void end_program_if_asked() {
  Ending asked = death.ending;
  if (asked.kind == Ending::kNone) return;
  end_workers();
  if (asked.kind == Ending::kSignal) {
    // The thread that died has left the core that matters.
    const rlimit no_core{};
    os::sys(SYS_setrlimit, RLIMIT_CORE, &no_core);
    raise_fatally(death.fatal_signal != 0 ? death.fatal_signal.load() : asked.value);
  }
  if (asked.kind == Ending::kExit) {
    Thread& main = thread_table[kMainThread];
    main.interrupted = false;
    interrupt(main);
    // One that is in a handler of ours stops when that returns, and until then does nothing of the program's.
    for (int round = 0; round < 20 && !death.main_stopped; ++round) os::sleep_for(100us);
    for (Observer* observer : observers) asked.value = observer->program_exited(asked.value);
  }
  os::exit_process(asked.value);
}

void stop_if_program_ends() {
  if (workers_must_exit && self.index != kMainThread) os::exit_process(0);
  if (death.ending.load().kind == Ending::kNone) return;
  if (self.index == kMainThread) death.main_stopped = true;
  self.thread->activity = Activity::kBlocked;
  os::sleep_for_ever();
}

bool program_is_ending() { return death.ending.load().kind != Ending::kNone || death.fatal_signal != 0; }

bool program_is_exiting() { return death.exiting; }

void yield_to_death() {
  if (death.fatal_signal == 0) return;
  const Blocked blocked;
  os::sleep_for_ever();
}

long on_exit_program(Call& call) {
  yield_to_death();
  // Two threads may call exit at once.
  if (death.exiting.exchange(true)) {
    const Blocked blocked;
    os::sleep_for_ever();
  }
  await_finished_threads();
  std::optional<WorldStop> stop;
  observers.notify(&Observer::program_exiting, stop);
  set_real_mask(kAsynchronous);
  ask_for_end({Ending::kExit, call.integer(0)});
  if (self.index == kMainThread) death.main_stopped = true;
  self.thread->activity = Activity::kBlocked;
  wake_supervisor();
  os::sleep_for_ever();
}

void die_by(int signal, const ucontext_t* context) {
  int none = 0;
  if (!death.fatal_signal.compare_exchange_strong(none, signal) && !own_death.has_begun) yield_to_death();
  if (!std::exchange(own_death.has_begun, true)) {
    if (context != nullptr && (bit(signal) & kCrashes) != 0) report_crash(signal, *context);
    observers.notify(&Observer::program_dying, signal);
  }
  exclude_holes_from_core();
  // The parent learns of the first process's death, and then expects the program's descriptors to be closed.
  if (self.index == kMainThread) on_supervisor([] { end_workers(); });
  raise_fatally(death.fatal_signal);
}

}  // namespace nv::process
