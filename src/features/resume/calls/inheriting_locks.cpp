// Priority-inheriting futexes on top of plain ones. The kernel's own look the owner up by the id in the word,
// which names no process once a job has been resumed. No priority is passed on.
#include <linux/futex.h>

#include "features/resume/calls/calls.h"
#include "process/self.h"
#include "process/user_memory.h"

namespace nv::resume {

long emulate_inheriting_lock(Call& call) {
  const long operation = call[1] & FUTEX_CMD_MASK;
  const auto own = static_cast<uint32_t>(process::self.thread->id());
  uint32_t value = 0;
  if (!process::read_user(value, call[0])) return -EFAULT;
  const std::atomic_ref word(*at<uint32_t>(call[0]));
  if (operation == FUTEX_UNLOCK_PI) {
    if ((value & FUTEX_TID_MASK) != own) return -EPERM;
    word = 0;
    os::sys(SYS_futex, call[0], FUTEX_WAKE, 1);
    return 0;
  }
  const long clock = operation == FUTEX_LOCK_PI ? FUTEX_CLOCK_REALTIME : call[1] & FUTEX_CLOCK_REALTIME;
  for (;; value = word) {
    const uint32_t owner = value & FUTEX_TID_MASK;
    if (owner == own) return -EDEADLK;
    if (owner != 0 && operation == FUTEX_TRYLOCK_PI) return -EAGAIN;
    // Others may be waiting, so whoever takes it here must come here to let it go.
    const uint32_t marked = value | FUTEX_WAITERS | (owner == 0 ? own : 0);
    if (!word.compare_exchange_strong(value, marked)) continue;
    if (owner == 0) return 0;
    Call sleep = process::make_call(SYS_futex, call[0], FUTEX_WAIT_BITSET | clock, marked, call[3], 0,
                                    FUTEX_BITSET_MATCH_ANY);
    const long result = process::pass(sleep);
    if (process::was_interrupted(result)) return process::kRestartAlways;
    if (result != 0 && result != -EAGAIN) return result;
  }
}

}  // namespace nv::resume
