// The calls that set actions and masks, and those that wait for signals.
#include <sys/select.h>

#include "os/time_values.h"
#include "process/calls/calls.h"
#include "process/signals/delivery.h"
#include "process/signals/queues.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

long pass_with_mask(Call& call, long mask_address, long mask_size) {
  SignalSet mask = 0;
  if (mask_size != sizeof mask) return -EINVAL;
  if (!read_user(mask, mask_address)) return -EFAULT;
  begin_temporary_mask(mask);
  const long result = pass(call);
  end_temporary_mask();
  // Were the call restarted, it would sleep again with the signal that was to end it already handled.
  return was_interrupted(result) ? -EINTR : result;
}

}  // namespace

long on_sigaction(Call& call) {
  const int signal = call.integer(0);
  if (call[3] != sizeof(SignalSet) || signal < 1 || signal > kSignalCount) return -EINVAL;
  Action action{};
  if (call[1] != 0) {
    if (!read_user(action, call[1])) return -EFAULT;
    if ((bit(signal) & kUnblockable) != 0) return -EINVAL;
    action.mask &= ~kUnblockable;
  }
  const Action old = exchange_action(signal, call[1] != 0 ? &action : nullptr);
  mirror_job_control();
  return write_optional(call[2], old);
}

long on_sigprocmask(Call& call) {
  const SignalSet old = self.thread->mask;
  if (call[3] != sizeof old) return -EINVAL;
  if (SignalSet set = 0; call[1] != 0) {
    if (!read_user(set, call[1])) return -EFAULT;
    switch (call.integer(0)) {
      case SIG_BLOCK: set_mask(old | set); break;
      case SIG_UNBLOCK: set_mask(old & ~set); break;
      case SIG_SETMASK: set_mask(set); break;
      default: return -EINVAL;
    }
    mirror_job_control();
  }
  return write_optional(call[2], old);
}

long on_sigpending(Call& call) {
  if (call[1] != sizeof(SignalSet)) return -EINVAL;
  return write_user(call[0], pending_signals() & self.thread->mask) ? 0 : -EFAULT;
}

long on_sigsuspend(Call& call) {
  Call pause = make_call(SYS_pause);
  return pass_with_mask(pause, call[0], call[1]);
}

long on_wait_with_mask(Call& call) {
  const size_t index = call.number == SYS_ppoll ? 3 : call.number == SYS_pselect6 ? 5 : 4;
  std::array<long, 2> mask{std::exchange(call[index], 0), call.number == SYS_pselect6 ? 0 : call[index + 1]};
  if (call.number == SYS_pselect6 && mask[0] != 0 && !read_user(mask, mask[0])) return -EFAULT;
  return mask[0] == 0 ? pass(call) : pass_with_mask(call, mask[0], mask[1]);
}

long await_signal(SignalSet wanted, Duration timeout, siginfo_t& info) {
  const Duration deadline = os::now() + timeout;
  self.thread->awaited = wanted;
  long result = 0;
  while (result == 0) {
    std::optional<Taken> taken = take_signal(wanted, false);
    if (!taken && self.attention && self.busy == 0) {
      // What is awaited must not go to a handler, even if the program did not block it.
      const SignalSet mask = self.thread->mask.fetch_or(wanted);
      const bool interrupted = claim_signal();
      self.thread->mask = mask;
      taken = interrupted ? std::nullopt : take_signal(wanted, false);
      if (interrupted) result = -EINTR;
    }
    if (taken) {
      info = taken->info;
      result = info.si_signo;
    } else if (const Duration left = deadline - os::now(); result == 0) {
      const timespec time = os::to_timespec(left);
      if (left > 0ns) sleep_in(make_call(SYS_nanosleep, &time));
      if (left <= 0ns) result = -EAGAIN;
    }
  }
  self.thread->awaited = 0;
  // Others of the awaited signals may have been left to this thread.
  set_mask(self.thread->mask);
  return result;
}

long on_sigtimedwait(Call& call) {
  SignalSet wanted = 0;
  timespec limit = os::to_timespec(os::kForever);
  if (call[3] != sizeof wanted) return -EINVAL;
  if (!read_user(wanted, call[0]) || (call[2] != 0 && !read_user(limit, call[2]))) return -EFAULT;
  if (!os::is_valid(limit)) return -EINVAL;
  siginfo_t info{};
  const long result = await_signal(wanted & ~kUnblockable, os::to_duration(limit), info);
  return result > 0 && write_optional(call[1], info) != 0 ? -EFAULT : result;
}

}  // namespace nv::process
