#include "process/signals/own_signals.h"

#include "process/life/runtime_threads.h"
#include "process/life/supervisor.h"
#include "process/signals/real.h"
#include "process/signals/stops.h"

namespace nv::process {
namespace {

struct OwnSignals {
  std::atomic<bool> queue_has_been_full;
  std::atomic<bool> is_poke_for_main_waiting;
};
NV_SHARED_STATE(OwnSignals, own_signals, /*fork=*/os::kKept, /*resume=*/os::kKept);

bool is_programs_process(pid_t pid) {
  return pid == family.root || is_sentry(pid) || find_thread_by_pid(pid) != nullptr;
}

// The main thread blocks SIGCONT.
bool send_to_other_user(pid_t process, pid_t thread) {
  if (thread == family.root) own_signals.is_poke_for_main_waiting = true;
  return os::sys(SYS_tgkill, process, thread == family.root ? runtime_threads.supervisor.id() : thread,
                 SIGCONT) == 0;
}

}  // namespace

bool send_own_signal(pid_t process, pid_t thread, int signal) {
  if (process <= 0) return false;
  const long result = os::sys(SYS_tgkill, process, thread, signal);
  if (result == -EPERM) return send_to_other_user(process, thread);
  if (result != -EAGAIN) return result == 0;
  own_signals.queue_has_been_full = true;
  return os::sys(SYS_kill, process, signal) == 0;
}

bool is_own_signal(const siginfo_t& info, int signal) {
  if (info.si_signo != signal) return false;
  if (info.si_code != SI_USER || !own_signals.queue_has_been_full) return info.si_code == SI_TKILL;
  // One that could not be queued has no sender.
  return info.si_pid == 0 || is_programs_process(info.si_pid) || os::sys(SYS_kill, info.si_pid, 0) == -ESRCH;
}

bool is_poke(const siginfo_t& info) {
  return is_own_signal(info, kPokeSignal) || (info.si_signo == SIGCONT && is_programs_process(info.si_pid));
}

void relay_poke() {
  if (own_signals.is_poke_for_main_waiting.exchange(false))
    send_own_signal(family.root, family.root, kPokeSignal);
}

SignalSet signals_for_supervisor() {
  return own_signals.queue_has_been_full ? ~bit(kPokeSignal) : ~SignalSet{0};
}

}  // namespace nv::process
