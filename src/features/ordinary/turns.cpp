#include "features/ordinary/turns.h"

#include "features/ordinary/tools/tool.h"
#include "os/futex.h"

namespace nv::ordinary {
namespace {

struct Turns {
  os::Lock lock;
  std::atomic<Address> holder{0};
  size_t depth = 0;
  const void* caller = nullptr;
};
NV_SHARED_STATE(Turns, turns, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

SignalsHeld::SignalsHeld() {
  os::sys(SYS_rt_sigprocmask, SIG_BLOCK, &process::kAsynchronous, &mask_, sizeof mask_);
}

void begin_turn() {
  if (turns.holder != own_identity()) turns.lock.lock();
  turns.holder = own_identity();
  ++turns.depth;
}

void end_turn() {
  if (--turns.depth != 0) return;
  turns.holder = 0;
  turns.lock.unlock();
}

void forget_turns() { std::construct_at(&turns); }

void run_in_turn(void (*run)(void*), void* work, const void* caller) {
  const Turn turn;
  if (turns.caller != nullptr) return run(work);
  turns.caller = caller;
  const Unwatched unwatched(caller);
  run(work);
  turns.caller = nullptr;
}

const void* caller_of_turn() { return turns.caller; }

}  // namespace nv::ordinary
