#include "process/signals/own_signals.h"

#include "process/life/runtime_threads.h"
#include "process/life/supervisor.h"
#include "process/signals/real.h"
#include "process/signals/stops.h"

namespace nv::process {
namespace {

constinit std::atomic<bool> queue_has_been_full{false};
constinit std::atomic<bool> is_poke_for_main_waiting{false};

bool is_programs_process(pid_t pid) {
  return pid == family.root || is_sentry(pid) ||
         std::ranges::any_of(all_threads(),
                             [pid](const Thread& thread) { return pid > 0 && thread.pid == pid; });
}

// The main thread blocks SIGCONT.
bool send_to_other_user(pid_t process, pid_t thread) {
  if (thread == family.root) is_poke_for_main_waiting = true;
  return os::sys(SYS_tgkill, process, thread == family.root ? supervisor_thread.id() : thread, SIGCONT) == 0;
}

}  // namespace

bool send_own_signal(pid_t process, pid_t thread, int signal) {
  if (process <= 0) return false;
  const long result = os::sys(SYS_tgkill, process, thread, signal);
  if (result == -EPERM) return send_to_other_user(process, thread);
  if (result != -EAGAIN) return result == 0;
  queue_has_been_full = true;
  return os::sys(SYS_kill, process, signal) == 0;
}

bool is_own_signal(const siginfo_t& info, int signal) {
  if (info.si_signo != signal) return false;
  if (info.si_code != SI_USER || !queue_has_been_full) return info.si_code == SI_TKILL;
  // One that could not be queued has no sender.
  return info.si_pid == 0 || is_programs_process(info.si_pid) || os::sys(SYS_kill, info.si_pid, 0) == -ESRCH;
}

bool is_poke(const siginfo_t& info) {
  return is_own_signal(info, kPokeSignal) || (info.si_signo == SIGCONT && is_programs_process(info.si_pid));
}

void relay_poke() {
  if (is_poke_for_main_waiting.exchange(false)) send_own_signal(family.root, family.root, kPokeSignal);
}

SignalSet signals_for_supervisor() { return queue_has_been_full ? ~bit(kPokeSignal) : ~SignalSet{0}; }

}  // namespace nv::process
