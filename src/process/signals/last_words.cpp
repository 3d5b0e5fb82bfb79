#include "process/signals/last_words.h"

#include "arch/jumps.h"
#include "os/syscall.h"
#include "process/signals/real.h"

namespace nv::process {
namespace {

constexpr SignalSet kNeverFatal = kUnblockable | bit(SIGCHLD) | bit(SIGCONT) | bit(SIGURG) | bit(SIGWINCH) |
                                  bit(SIGTSTP) | bit(SIGTTIN) | bit(SIGTTOU);
constexpr uint64_t kOneShot = static_cast<uint32_t>(SA_RESETHAND);

struct FatalSignals {
  void (*last_words)();
  long watcher;  // A child of vfork has actions of its own, and must leave these alone.
  std::array<Action, kSignalCount + 1> programs_actions;
};
NV_SHARED_STATE(FatalSignals, fatal_signals, /*fork=*/os::kKept, /*resume=*/os::kKept);

Action find_real_action(int signal) {
  Action action{};
  os::sys(SYS_rt_sigaction, signal, nullptr, &action, sizeof action.mask);
  return action;
}

void stand_in(int signal, siginfo_t* info, void* context);

void watch_signal(int signal) {
  if ((bit(signal) & kNeverFatal) != 0 || os::sys(SYS_getpid) != fatal_signals.watcher) return;
  const Action own = find_real_action(signal);
  const bool is_one_shot = own.handler > kIgnore && (own.flags & kOneShot) != 0;
  if (own.handler == address_of(&stand_in) || (own.handler != kDefault && !is_one_shot)) return;
  fatal_signals.programs_actions[signal] = own;
  Action ours =
      is_one_shot ? own : Action{0, SA_ONSTACK | kHasRestorer, address_of(arch::nv_restorer), ~SignalSet{0}};
  ours.handler = address_of(&stand_in);
  ours.flags |= SA_SIGINFO | kOneShot;
  set_real_action(signal, ours);
}

void unwatch_signal(int signal) {
  if (find_real_action(signal).handler == address_of(&stand_in))
    set_real_action(signal, fatal_signals.programs_actions[signal]);
}

// The kernel has made the action the default one again.
void stand_in(int signal, siginfo_t* info, void* context) {
  if (const Address handler = fatal_signals.programs_actions[signal].handler; handler != kDefault) {
    watch_signal(signal);
    return reinterpret_cast<decltype(&stand_in)>(handler)(signal, info, context);
  }
  const long process = os::sys(SYS_getpid);
  if (process == fatal_signals.watcher) fatal_signals.last_words();
  // It arrives as this handler returns, so a core has the program's own context. A call such as sigsuspend
  // would otherwise return with the signal blocked.
  set_saved_mask(*static_cast<ucontext_t*>(context), ~bit(signal));
  if (os::sys(SYS_rt_tgsigqueueinfo, process, process, signal, info) != 0) os::sys(SYS_kill, process, signal);
}

}  // namespace

void watch_fatal_signals(void (*last_words)()) {
  const long process = os::sys(SYS_getpid);
  // The first process of a PID namespace is not ended by a default action.
  if (process == 1) return stop_watching_fatal_signals();
  fatal_signals.last_words = last_words;
  fatal_signals.watcher = process;
  for (int signal = 1; signal <= kSignalCount; ++signal) watch_signal(signal);
}

void stop_watching_fatal_signals() {
  if (std::exchange(fatal_signals.watcher, 0) == 0) return;
  for (int signal = 1; signal <= kSignalCount; ++signal) unwatch_signal(signal);
}

UnwatchedSignal::UnwatchedSignal(long signal) {
  if (fatal_signals.watcher == 0 || signal < 1 || signal > kSignalCount) return;
  signal_ = static_cast<int>(signal);
  unwatch_signal(signal_);
}

UnwatchedSignal::~UnwatchedSignal() {
  if (signal_ != 0) watch_signal(signal_);
}

}  // namespace nv::process
