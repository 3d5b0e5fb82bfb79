// The ways to fork, exit or change a signal's action that would get past the runtime while it sleeps in a
// forked child. See commit/heir.h.
#include <sched.h>
#include <sys/syscall.h>

#include <csignal>

#include "commit/succession/heir.h"
#include "leaving.h"
#include "next.h"
#include "process/signals/last_words.h"
#include "runtime/child_handlers.h"
#include "thread_signals.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global
using SignalHandler = void (*)(int);

namespace {

template <preload::Name kName>
SignalHandler exchange_handler(int signal, SignalHandler handler) {
  const process::UnwatchedSignal unwatched(signal);
  return preload::next<kName, SignalHandler>(signal, handler);
}

template <class Pid>
Pid after_fork(Pid child) {
  if (child == 0) runtime::run_child_handlers();
  return child;
}

// A child with another thread pointer cannot run the C library's code, nor ours.
bool is_plain_fork(long flags) { return (flags & (CLONE_VM | CLONE_SETTLS)) == 0; }

struct CloneStart {
  int (*function)(void*);
  void* argument;
};

// The child has a copy of the caller's frame. The C library makes the exit itself.
int start_cloned(void* start) {
  const CloneStart own = *static_cast<const CloneStart*>(start);
  runtime::run_child_handlers();
  return preload::prepare_to_exit(own.function(own.argument));
}

}  // namespace

NV_INTERPOSE int nv_sigaction(int signal, const struct sigaction* action, struct sigaction* old) {
  const process::UnwatchedSignal unwatched(signal);
  return preload::next<"sigaction">(signal, action, old);
}

// clang-format off
NV_INTERPOSE SignalHandler nv_signal(int signal, SignalHandler handler) { return exchange_handler<"signal">(signal, handler); }
NV_INTERPOSE SignalHandler nv_sysv_signal(int signal, SignalHandler handler) { return exchange_handler<"sysv_signal">(signal, handler); }
NV_INTERPOSE SignalHandler nv_sigset(int signal, SignalHandler handler) { return exchange_handler<"sigset">(signal, handler); }
// clang-format on

NV_INTERPOSE pid_t nv_bare_fork() { return after_fork(preload::next<"_Fork", pid_t>()); }

// On x86-64, these two may take their variable arguments as fixed ones.
NV_INTERPOSE int nv_clone_function(int (*function)(void*), void* stack, int flags, void* argument,
                                   pid_t* parents_id, void* thread_pointer, pid_t* childs_id) {
  CloneStart start{function, argument};
  const bool is_fork = function != nullptr && is_plain_fork(flags);
  return preload::next<"clone">(is_fork ? start_cloned : function, stack, flags, is_fork ? &start : argument,
                                parents_id, thread_pointer, childs_id);
}

NV_INTERPOSE long nv_any_system_call(long number, long a, long b, long c, long d, long e, long f) {
  const auto pass_on = [=] { return preload::next<"syscall", long>(number, a, b, c, d, e, f); };
  switch (number) {
    case SYS_exit: commit::prepare_heir_to_leave(false); break;
    case SYS_exit_group:
      return preload::next<"syscall", long>(number, preload::prepare_to_exit(static_cast<int>(a)));
    case SYS_execve:
    case SYS_execveat: return preload::exec_by(pass_on);
    case SYS_fork: return after_fork(pass_on());
    case SYS_clone:
      if (is_plain_fork(a) && b == 0) return after_fork(pass_on());
      break;
    case SYS_rt_sigaction: {
      const process::UnwatchedSignal unwatched(a);
      return pass_on();
    }
    case SYS_tgkill:
    case SYS_rt_tgsigqueueinfo: return preload::signal_thread(number, a, b, c, d);
    default: break;
  }
  return pass_on();
}

// The runtime calls these two itself, and the names of interposed.ld do not serve that.
asm(".symver nv_sigaction, sigaction@@GLIBC_2.2.5");
asm(".symver nv_any_system_call, syscall@@GLIBC_2.2.5");
