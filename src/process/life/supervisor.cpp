#include "process/life/supervisor.h"

#include <linux/prctl.h>
#include <sched.h>
#include <sys/mman.h>

#include "os/memory.h"
#include "os/text.h"
#include "process/gate/entry.h"
#include "process/life/children.h"
#include "process/life/death.h"
#include "process/memory/command_line.h"
#include "process/process.h"
#include "process/signals/real.h"
#include "process/signals/routing.h"

namespace nv::process {

constinit Family family;

namespace {

struct Mailbox {
  os::Lock lock;
  os::FutexWord waiting;
  std::atomic<bool> announced;
  void (*job)(void*);
  alignas(16) std::byte data[512];
};

constinit std::atomic<pid_t> supervisor_id{0};
constinit pid_t previous_parent = 0;
constinit Mailbox mailbox{};

constinit pid_t background_id = 0;
constinit Call credentials_call;
constinit os::FutexWord credentials_waiting{0};

constexpr uint32_t kHoldWanted = 1;
constexpr uint32_t kHeld = 2;
constinit os::FutexWord hold{0};

void hold_still() {
  if (hold != kHoldWanted) return;
  hold = kHeld;
  os::futex_wake(hold);
  while (hold == kHeld) {
    os::futex_wait(hold, kHeld, 20ms);
    reap_workers();
    end_program_if_asked();
  }
}

void serve_mailbox() {
  if (mailbox.waiting == 0) return;
  mailbox.job(mailbox.data);
  mailbox.waiting = 0;
  os::futex_wake(mailbox.waiting);
}

void check_parent() {
  const auto parent = static_cast<pid_t>(os::sys(SYS_getppid));
  if (family.parent == parent) return;
  previous_parent = family.parent.exchange(parent);
  if (family.parent_death_signal != 0)
    os::sys(SYS_kill, family.root.load(), family.parent_death_signal.load());
}

[[noreturn]] void supervise() {
  watch_parent();
  for (;;) {
    serve_mailbox();
    hold_still();
    const Duration timeout = route_strays();
    // These come after whatever may take signals, so that no wake-up is lost before the sleep.
    const bool reaped_all = reap_workers();
    end_program_if_asked();
    check_parent();
    refresh_command_line();
    if (mailbox.waiting == 0 && hold == 0)
      route_one_signal(reaped_all ? std::min<Duration>(timeout, 2s) : 1ms);
  }
}

// The new thread starts with every signal blocked, and keeps them so.
pid_t start_thread(void (*run)()) {
  constexpr long kFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;
  const Address stack = address_of(os::map_private(kRuntimeStackSize));
  os::sys(SYS_mprotect, stack, kPageSize, PROT_NONE);
  const SignalSet mask = set_real_mask(~SignalSet{0});
  const auto entry = [](void* function) {
    os::sys(SYS_prctl, PR_SET_NAME, "nvthreads");
    reinterpret_cast<void (*)()>(function)();
    for (;;) os::sys(SYS_exit, 0);
  };
  const long id = nv_clone(kFlags, stack + kRuntimeStackSize, nullptr, entry, reinterpret_cast<void*>(run));
  set_real_mask(mask);
  if (os::failed(id)) os::fatal("cannot start a thread of the runtime (see ulimit -u): ", os::Errno{id});
  return static_cast<pid_t>(id);
}

}  // namespace

void watch_parent() { os::sys(SYS_prctl, PR_SET_PDEATHSIG, kWorkerExitSignal); }

bool is_or_was_parent(pid_t pid) { return pid == family.parent || pid == previous_parent; }

void await_wake_up() {
  for (int round = 0; round < 1000 && !mailbox.announced; ++round) os::sleep_for(1ms);
}

void hold_supervisor() {
  hold = kHoldWanted;
  wake_supervisor();
  while (hold != kHeld) os::futex_wait(hold, kHoldWanted);
}

void release_supervisor() {
  hold = 0;
  os::futex_wake(hold);
}

void lock_as_supervisor(os::Lock& lock) {
  while (!lock.try_lock_for(10ms)) {
    reap_workers();
    end_program_if_asked();
  }
}

void wake_supervisor() {
  while (os::sys(SYS_tgkill, family.root.load(), supervisor_id.load(), kSupervisorSignal) == -EAGAIN)
    os::sleep_for(1ms);
}

void run_on_supervisor(void (*job)(void*), void* data, size_t size) {
  if (size > sizeof mailbox.data)
    os::fatal("a request of ", size, " bytes does not fit the supervisor's mailbox");
  const os::Locked locked(mailbox.lock);
  mailbox.job = job;
  std::memcpy(mailbox.data, data, size);
  mailbox.announced = false;
  mailbox.waiting = 1;
  wake_supervisor();
  mailbox.announced = true;
  while (mailbox.waiting != 0) os::futex_wait(mailbox.waiting, 1);
  std::memcpy(data, mailbox.data, size);
}

void repeat_on_runtime_threads(const Call& call) {
  on_supervisor([call] { return call_directly(call), watch_parent(), 0; });
  if (background_id == 0) return;
  const Blocked blocked;
  credentials_call = call;
  credentials_waiting = 1;
  hooks->wake_background_thread();
  while (credentials_waiting != 0) os::futex_wait(credentials_waiting, 1);
}

void follow_credentials() {
  if (credentials_waiting == 0) return;
  call_directly(credentials_call);
  credentials_waiting = 0;
  os::futex_wake(credentials_waiting);
}

void stop_program(int signal) {
  // A SIGCONT to the group reaches the workers first. If another stop follows before the supervisor has
  // blocked the signal again, it stops the first process alone, and only this keeps the workers from running
  // on.
  const WorldStop stop(Caller::kProgramThread);
  on_supervisor([signal] {
    signal_workers(SIGSTOP);
    // The real signal, so that the shell sees the right one, and an orphaned job goes on.
    Action ours{};
    const Action by_default{};
    os::sys(SYS_rt_sigaction, signal, &by_default, &ours, sizeof ours.mask);
    os::sys(SYS_tgkill, family.root.load(), supervisor_id.load(), signal);
    set_real_mask(set_real_mask(~bit(signal)));
    set_real_action(signal, ours);
    signal_workers(SIGCONT);
    return 0;
  });
}

void start_supervisor() {
  family.parent = static_cast<pid_t>(os::sys(SYS_getppid));
  supervisor_id = start_thread(supervise);
}

void start_background_thread(void (*run)()) {
  background_id = on_supervisor([run] { return start_thread(run); });
}

void place_runtime_threads(cpu_set_t cpus) {
  cpu_set_t allowed{};
  os::sys(SYS_sched_getaffinity, supervisor_id.load(), sizeof allowed, &allowed);
  CPU_AND(&cpus, &cpus, &allowed);
  // The kernel refuses an empty set, which leaves them where they are.
  for (const pid_t id : {supervisor_id.load(), background_id})
    os::sys(SYS_sched_setaffinity, id, sizeof cpus, &cpus);
}

void reset_supervisor() {
  mailbox.lock.reset();
  mailbox.waiting = 0;
  family.parent_death_signal = 0;
  background_id = 0;
  credentials_waiting = hold = 0;
  forget_strays();
}

}  // namespace nv::process
