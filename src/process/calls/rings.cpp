// io_uring. Each request runs in the address space of the thread that submitted it, and at any time.
#include <linux/io_uring.h>

#include <optional>

#include "process/calls/calls.h"
#include "process/life/supervisor.h"
#include "process/memory/change.h"
#include "process/memory/rings/rings.h"
#include "process/signals/delivery.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

// Newer than the oldest kernel headers.
constexpr uint32_t kSingleIssuer = 1 << 12;
constexpr uint32_t kRegisterBufferList = 22;
constexpr uint32_t kAbsoluteTimer = 1 << 5;
constexpr uint32_t kRegisteredArguments = 1 << 6;

NV_THREAD_STATE(bool, has_entered_ring, /*fork=*/os::kKept, /*resume=*/os::kKept);

// A call that the kernel is going to refuse must not cost the program anything.
bool is_refused_anyway(const Call& call) {
  if (call.number == SYS_io_uring_register) {
    return call.integer(0) != -1 && call.integer(1) >= 0 && !is_ring_descriptor(call.integer(0));
  }
  const long result = os::sys(SYS_io_uring_enter, call[0], 0, 0,
                              call[3] & ~(IORING_ENTER_GETEVENTS | IORING_ENTER_SQ_WAIT), nullptr, 0);
  return os::failed(result);
}

// The mask and the timeout of a wait, which the kernel must get changed.
class RingWait {
 public:
  // Returns 0 or an error.
  long read(Call& call) {
    const auto flags = static_cast<uint32_t>(call[3]);
    if ((flags & IORING_ENTER_EXT_ARG) == 0) return read_mask(std::exchange(call[4], 0), call[5]);
    if ((flags & kRegisteredArguments) != 0) return 0;
    if (call[5] != sizeof arguments_) return -EINVAL;
    if (!read_user(arguments_, call[4])) return -EFAULT;
    call[4] = os::to_word(&arguments_);
    if (arguments_.ts != 0) {
      if (!read_user(timeout_, static_cast<long>(arguments_.ts))) return -EFAULT;
      arguments_.ts = address_of(&timeout_);
      if ((flags & kAbsoluteTimer) == 0) deadline_ = os::now() + os::to_duration(timeout_);
    }
    return read_mask(static_cast<long>(std::exchange(arguments_.sigmask, 0)), arguments_.sigmask_sz);
  }

  const std::optional<SignalSet>& mask() const { return mask_; }
  void shorten() {
    if (deadline_ != 0ns) timeout_ = os::to_timespec(std::max<Duration>(deadline_ - os::now(), 0ns));
  }

 private:
  long read_mask(long address, long size) {
    if (address == 0) return 0;
    if (size != sizeof(SignalSet)) return -EINVAL;
    return read_user(mask_.emplace(), address) ? 0 : -EFAULT;
  }

  io_uring_getevents_arg arguments_{};
  timespec timeout_{};
  Duration deadline_{};
  std::optional<SignalSet> mask_;
};

// A call that has submitted requests gives their count, however its wait ends. So the wait is resumed
// whenever a signal of the runtime's may have ended it.
long submit_and_wait(Call& call, RingWait& wait) {
  long submitted = 0;
  for (bool has_begun = false;;) {
    const long result = sleep_in(call);
    const bool has_submitted = result > 0 && result == static_cast<uint32_t>(call[1]);
    has_begun |= result != kRestartAlways;
    if (has_submitted) {
      submitted = result;
      call[1] = 0;
    }
    if (self.busy != 0 || !self.attention || !(has_submitted || was_interrupted(result)) ||
        claim_signal(has_begun)) {
      if (submitted != 0) return submitted;
      return was_interrupted(result) && (has_begun || wait.mask()) ? -EINTR : result;
    }
    wait.shorten();
  }
}

}  // namespace

// The kernel's polling thread joins the process that sets the ring up, so that must be one that lasts.
long on_ring_setup(Call& call) {
  io_uring_params parameters{};
  if (!read_user(parameters, call[1])) return -EFAULT;
  const bool polls = (parameters.flags & IORING_SETUP_SQPOLL) != 0;
  const bool is_for_first_process = polls && self.index != kMainThread && thread_table[kMainThread].live() &&
                                    (parameters.flags & kSingleIssuer) == 0;
  if (!is_for_first_process) {
    const long ring = pass(call);
    if (ring < 0 || !polls) return ring;
    open_memory_to_rings(self.index);
    expect_unseen_buffers();
    return ring;
  }
  open_memory_to_rings(kMainThread);
  expect_unseen_buffers();
  await_main_safepoint();
  const auto [ring, filled] = on_supervisor([entries = call[0], parameters]() mutable {
    const long result = os::sys(SYS_io_uring_setup, entries, &parameters);
    return std::pair(result, parameters);
  });
  if (ring < 0 || write_user(call[1], filled)) return ring;
  os::sys(SYS_close, ring);
  return -EFAULT;
}

long on_ring_register(Call& call) {
  if (is_refused_anyway(call)) return call_directly(call);
  open_memory_to_rings(self.index);
  if (static_cast<uint8_t>(call[1]) == kRegisterBufferList) expect_unseen_buffers();
  return pass(call);
}

long on_ring_enter(Call& call) {
  if (!has_entered_ring && is_refused_anyway(call)) return call_directly(call);
  has_entered_ring = true;
  if (static_cast<uint32_t>(call[1]) != 0) {
    open_memory_to_rings(self.index);
    update_submitters();
  }
  if ((call[3] & IORING_ENTER_GETEVENTS) == 0) return pass(call);
  RingWait wait;
  if (const long result = wait.read(call); result != 0) return result;
  announce_sleep();
  if (wait.mask()) begin_temporary_mask(*wait.mask());
  const long result = submit_and_wait(call, wait);
  if (wait.mask()) end_temporary_mask();
  return result;
}

}  // namespace nv::process
