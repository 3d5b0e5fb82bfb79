// Making a call for the program, so that only the program's own signals seem to interrupt it.
#include <linux/futex.h>

#include "arch/gate.h"
#include "process/gate/gate.h"
#include "process/gate/remainder.h"
#include "process/gate/table.h"
#include "process/memory/withheld.h"
#include "process/observer.h"
#include "process/safepoint.h"
#include "process/signals/delivery.h"
#include "process/signals/real.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

// Keeps a relative timeout true across retries.
class Countdown {
 public:
  Countdown(Call& call, const Spec& spec) : call_(call), spec_(spec) {
    if ((spec.traits & kMilliseconds) != 0 && call.integer(spec.timeout) > 0) {
      deadline_ = os::now() + std::chrono::milliseconds(call.integer(spec.timeout));
    } else if ((spec.traits & kTimespec) != 0 && is_relative(call) && call[spec.timeout] != 0 &&
               read_user(left_, call[spec.timeout])) {
      deadline_ = os::now() + os::to_duration(left_);
    }
  }

  void shorten() {
    if (deadline_ == 0ns) return;
    const Duration left = std::max<Duration>(deadline_ - os::now(), 0ns);
    left_ = os::to_timespec(left);
    call_[spec_.timeout] = (spec_.traits & kTimespec) != 0
                               ? os::to_word(&left_)
                               : std::chrono::ceil<std::chrono::milliseconds>(left).count();
  }

 private:
  static bool is_relative(const Call& call) {
    if (call.number == SYS_futex) return (call[1] & FUTEX_CMD_MASK) == FUTEX_WAIT;
    return call.number != SYS_clock_nanosleep || (call[1] & TIMER_ABSTIME) == 0;
  }

  Call& call_;
  const Spec& spec_;
  Duration deadline_{};
  timespec left_{};
};

// If the call sleeps until a time of a shifted clock, the copy has the kernel's, in `deadline`.
Call with_real_deadline(Call call, timespec& deadline) {
  if (os::monotonic_shift == 0ns) return call;
  const bool is_futex = call.number == SYS_futex && (call[1] & ~FUTEX_PRIVATE_FLAG) == FUTEX_WAIT_BITSET;
  const bool is_sleep = call.number == SYS_clock_nanosleep && (call[1] & TIMER_ABSTIME) != 0;
  long& pointer = call[is_futex ? 3 : 2];
  if ((!is_futex && !is_sleep) || pointer == 0 || !read_user(deadline, pointer)) return call;
  observers.notify(&Observer::to_kernel_time, is_futex ? CLOCK_MONOTONIC : call.integer(0), deadline);
  pointer = os::to_word(&deadline);
  return call;
}

long attempt(const Call& call, const Spec& spec) {
  announce_sleep();
  // The call may have begun before anything was withheld.
  if (supplier != nullptr && !bring_in_for(call)) return kRestartAlways;
  open_buffers(call, spec);
  return sleep_in(call);
}

long settle(Call& call, long result, Countdown& countdown) {
  const Spec& spec = spec_of(call.number);
  Remainder remainder(call);
  // Only a handler of ours sets `attention`, so an EINTR without it is the kernel's own, as after SIGSTOP.
  while (self.busy == 0 && self.attention && (was_interrupted(result) || remainder.is_left_by(result)) &&
         !claim_signal(result != kRestartAlways)) {
    const long interruption = result;
    if (result > 0) remainder.advance(result);
    countdown.shorten();
    result = attempt(call, spec);
    // For the program, the call began with the first attempt.
    if (result == kRestartAlways && interruption < 0) result = interruption;
  }
  return remainder.total(result);
}

}  // namespace

void announce_sleep() {
  if (!self.was_poked || self.busy != 0) return;
  self.was_poked = false;
  observers.notify(&Observer::before_sleep);
}

long sleep_in(const Call& asked) {
  timespec deadline{};
  const Call call = with_real_deadline(asked, deadline);
  // The runtime itself called the C library. It may hold locks, so this is no safepoint.
  if (self.busy != 0) {
    return os::sys_retrying(call.number, call[0], call[1], call[2], call[3], call[4], call[5]);
  }
  const Unmasked unmasked;
  while (!try_enter_blocked()) os::sys(SYS_sched_yield);
  const long result = arch::nv_interruptible(call.number, call.arguments.data());
  if (leave_blocked()) catch_up();
  return result;
}

long pass(Call& call) {
  const Spec& spec = spec_of(call.number);
  Countdown countdown(call, spec);
  return settle(call, attempt(call, spec), countdown);
}

long finish_passing(Call& call, long result) {
  if (call.number == SYS_futex) call[1] &= ~FUTEX_PRIVATE_FLAG;
  Countdown countdown(call, spec_of(call.number));
  return settle(call, result, countdown);
}

}  // namespace nv::process
