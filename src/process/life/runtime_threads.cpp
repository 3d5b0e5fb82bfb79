#include "process/life/runtime_threads.h"

#include <linux/prctl.h>
#include <sched.h>
#include <sys/mman.h>

#include "arch/jumps.h"
#include "os/memory.h"
#include "os/text.h"
#include "process/keys.h"
#include "process/life/supervisor.h"
#include "process/observer.h"
#include "process/process.h"
#include "process/signals/real.h"
#include "process/signals/stops.h"

namespace nv::process {

NV_SHARED_STATE(RuntimeThreads, runtime_threads, /*fork=*/os::kReset, /*resume=*/os::kReset);

namespace {

void name_runtime_thread() { os::sys(SYS_prctl, PR_SET_NAME, "nvthreads"); }

}  // namespace

void RuntimeThread::clone(Address stack, void (*entry)(void*), void* argument) {
  constexpr long kFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;
  const SignalSet mask = set_real_mask(~SignalSet{0});
  const long id = arch::nv_clone(kFlags, stack, nullptr, entry, argument);
  set_real_mask(mask);
  if (os::failed(id)) os::fatal("cannot start a thread of the runtime (see ulimit -u): ", os::Errno{id});
  id_ = static_cast<pid_t>(id);
}

void RuntimeThread::start(void (*run)()) {
  const Address stack = address_of(os::map_private(kRuntimeStackSize));
  os::sys(SYS_mprotect, stack, kPageSize, PROT_NONE);
  const auto entry = [](void* function) {
    name_runtime_thread();
    reinterpret_cast<void (*)()>(function)();
    for (;;) os::sys(SYS_exit, 0);
  };
  clone(stack + kRuntimeStackSize, entry, reinterpret_cast<void*>(run));
}

bool RuntimeThread::leave_if_asked() {
  if (!leaving_) return false;
  cpu_set_t affinity{};
  os::sys(SYS_sched_getaffinity, 0, sizeof affinity, &affinity);
  arch::nv_call_to_return_twice([](Address stack) {
    runtime_threads.last_stack = stack;
    for (;;) os::sys(SYS_exit, 0);
  });
  name_runtime_thread();
  os::sys(SYS_sched_setaffinity, 0, sizeof affinity, &affinity);
  return true;
}

void RuntimeThread::await_absence() {
  while (os::sys(SYS_tgkill, family.root.load(), id_.load(), 0) == 0) os::sleep_for(50us);
  saved_stack_ = runtime_threads.last_stack;
}

void RuntimeThread::recall() {
  leaving_ = false;
  clone(
      align_down(saved_stack_, kPageSize) - kPageSize,
      [](void* stack) { arch::nv_return_again(address_of(stack)); }, at(saved_stack_));
}

void repeat_on_runtime_threads(const Call& call) {
  on_supervisor([call] {
    end_sentry();
    call_directly(call);
    watch_parent();
  });
  if (runtime_threads.background.id() == 0) return;
  const Blocked blocked;
  runtime_threads.credentials_call = call;
  runtime_threads.credentials_waiting = 1;
  observers.notify(&Observer::wake_background_thread);
  while (runtime_threads.credentials_waiting != 0) os::futex_wait(runtime_threads.credentials_waiting, 1);
}

void follow_credentials() {
  if (runtime_threads.background.leave_if_asked()) open_every_key();
  if (runtime_threads.credentials_waiting == 0) return;
  call_directly(runtime_threads.credentials_call);
  runtime_threads.credentials_waiting = 0;
  os::futex_wake(runtime_threads.credentials_waiting);
}

// The background thread goes first, since it may need the supervisor.
WithoutRuntimeThreads::WithoutRuntimeThreads() {
  if (runtime_threads.background.id() != 0) {
    const Blocked blocked;
    runtime_threads.background.ask_to_leave();
    observers.notify(&Observer::wake_background_thread);
    runtime_threads.background.await_absence();
  }
  on_supervisor([] {
    end_sentry();
    runtime_threads.supervisor.ask_to_leave();
  });
  runtime_threads.supervisor.await_absence();
}

WithoutRuntimeThreads::~WithoutRuntimeThreads() {
  runtime_threads.supervisor.recall();
  on_supervisor([] {
    watch_parent();
    if (runtime_threads.background.id() != 0) runtime_threads.background.recall();
  });
}

void start_background_thread(void (*run)()) {
  on_supervisor([run] { runtime_threads.background.start(run); });
}

void place_runtime_threads(cpu_set_t cpus) {
  cpu_set_t allowed{};
  os::sys(SYS_sched_getaffinity, runtime_threads.supervisor.id(), sizeof allowed, &allowed);
  CPU_AND(&cpus, &cpus, &allowed);
  // The kernel refuses an empty set, which leaves them where they are.
  for (const pid_t id : {runtime_threads.supervisor.id(), runtime_threads.background.id()})
    os::sys(SYS_sched_setaffinity, id, sizeof cpus, &cpus);
}

}  // namespace nv::process
