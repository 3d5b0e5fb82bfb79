#include "process/signals/own_signals.h"

#include "process/life/supervisor.h"
#include "process/signals/real.h"

namespace nv::process {
namespace {

constinit std::atomic<bool> queue_has_been_full{false};

}  // namespace

bool send_own_signal(pid_t process, pid_t thread, int signal) {
  if (process <= 0) return false;
  const long result = os::sys(SYS_tgkill, process, thread, signal);
  if (result != -EAGAIN) return result == 0;
  queue_has_been_full = true;
  return os::sys(SYS_kill, process, signal) == 0;
}

bool is_own_signal(const siginfo_t& info, int signal) {
  if (info.si_signo != signal) return false;
  if (info.si_code != SI_USER || !queue_has_been_full) return info.si_code == SI_TKILL;
  // One that could not be queued has no sender.
  const auto is_sender = [&](const Thread& thread) { return thread.pid == info.si_pid; };
  return info.si_pid == 0 || std::ranges::any_of(all_threads(), is_sender) ||
         os::sys(SYS_kill, info.si_pid, 0) == -ESRCH;
}

SignalSet signals_for_supervisor() { return queue_has_been_full ? ~bit(kPokeSignal) : ~SignalSet{0}; }

}  // namespace nv::process
