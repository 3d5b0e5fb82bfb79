// The calls through which the kernel reaches memory in ways that the gate's table cannot describe.
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/ioctl.h>

#include "process/calls/calls.h"
#include "process/memory/address_space.h"
#include "process/observer.h"
#include "process/safepoint.h"
#include "process/signals/real.h"
#include "process/user_memory.h"
#include "process/zone_owner.h"

namespace nv::process {
namespace {

// A futex is known by its page, so the page must be the final one before anybody waits on it.
void open_futex(long word, bool is_written) {
  if (zone_in_use && is_in_zone(word)) {
    zone_owner->futex_used(word, is_written ? Access::kWrite : Access::kRead);
  } else {
    allow_deferred_writes(ByteRange::sized(word, sizeof(uint32_t)));
  }
}

}  // namespace

long on_futex(Call& call) {
  if (call[0] % sizeof(uint32_t) != 0) return call_directly(call);
  call[1] &= ~FUTEX_PRIVATE_FLAG;
  const long operation = call[1] & FUTEX_CMD_MASK;
  const auto among = [&](std::initializer_list<long> list) {
    return std::ranges::count(list, operation) != 0;
  };
  // What the kernel refuses at once must not count as a use of the word.
  if (operation > FUTEX_LOCK_PI2 || operation == FUTEX_FD) return -ENOSYS;
  if (among({FUTEX_WAIT_BITSET, FUTEX_WAKE_BITSET}) && call.integer(5) == 0) return -EINVAL;
  timespec timeout{};
  if (call[3] != 0 &&
      among({FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_LOCK_PI, FUTEX_LOCK_PI2, FUTEX_WAIT_REQUEUE_PI})) {
    if (!read_user(timeout, call[3])) return -EFAULT;
    call[3] = os::to_word(&timeout);
  }
  const bool inherits = among({FUTEX_LOCK_PI, FUTEX_LOCK_PI2, FUTEX_TRYLOCK_PI, FUTEX_UNLOCK_PI});
  if (inherits) {
    if (long result = 0; observers.any(&Observer::serves_inheriting_lock, call, result)) return result;
  }
  const bool has_second =
      among({FUTEX_REQUEUE, FUTEX_CMP_REQUEUE, FUTEX_WAKE_OP, FUTEX_WAIT_REQUEUE_PI, FUTEX_CMP_REQUEUE_PI});
  if (has_second && operation != FUTEX_WAKE_OP) observers.notify(&Observer::joining_channels, call);
  // A world stop can protect the word again while the call is on its way.
  for (int attempt = 0;; ++attempt) {
    open_futex(call[0], inherits);
    if (has_second) open_futex(call[4], !among({FUTEX_REQUEUE, FUTEX_CMP_REQUEUE}));
    const long result = pass(call);
    if (result != -EFAULT || !zone_in_use || attempt == 8) {
      // glibc takes any interruption of this one for a bug, since the kernel always restarts it.
      const bool always_restarts = among({FUTEX_LOCK_PI, FUTEX_LOCK_PI2});
      return always_restarts && was_interrupted(result) ? kRestartAlways : result;
    }
  }
}

// The kernel's private barriers reach only the threads of one process. Stopping passes every thread through
// it.
long on_membarrier(Call& call) {
  constexpr long kPrivate = MEMBARRIER_CMD_PRIVATE_EXPEDITED | MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE |
                            MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ;
  if ((call[0] & kPrivate) == 0) return pass(call);
  const WorldStop stop(Caller::kProgramThread);
  return 0;
}

long on_ioctl(Call& call) {
  if (_IOC_TYPE(static_cast<uint32_t>(call[1])) != 'T') return on_opaque_call(call);
  mirror_job_control();
  return pass(call);
}

long on_splice(Call& call) {
  observers.notify(&Observer::joining_channels, call);
  return pass(call);
}

}  // namespace nv::process
