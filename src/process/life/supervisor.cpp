#include "process/life/supervisor.h"

#include <linux/prctl.h>

#include "os/text.h"
#include "process/life/children.h"
#include "process/life/death.h"
#include "process/life/runtime_threads.h"
#include "process/memory/conversion/command_line.h"
#include "process/signals/main_thread.h"
#include "process/signals/own_signals.h"
#include "process/signals/real.h"
#include "process/signals/routing.h"
#include "process/signals/stops.h"
#include "process/signals/timers/cpu_timers.h"
#include "process/signals/timers/timers.h"

namespace nv::process {

NV_SHARED_STATE(Family, family, /*fork=*/&Family::forget_signal, /*resume=*/os::kKept);

namespace {

struct Mailbox {
  os::Lock lock;
  os::FutexWord waiting;
  std::atomic<bool> announced;
  void (*work)(void*);
  alignas(16) std::byte data[512];
};

constexpr Duration kChoresPeriod = 100ms;
constexpr uint32_t kHoldWanted = 1;
constexpr uint32_t kHeld = 2;

struct Supervision {
  Mailbox mailbox;
  pid_t previous_parent;
  std::atomic<bool> chores_wanted;
  os::FutexWord hold;
};
NV_SHARED_STATE(Supervision, supervision, /*fork=*/os::kReset, /*resume=*/os::kReset);
constexpr Mailbox& mailbox = supervision.mailbox;

void hold_still() {
  if (supervision.hold != kHoldWanted) return;
  supervision.hold = kHeld;
  os::futex_wake(supervision.hold);
  while (supervision.hold == kHeld) {
    os::futex_wait(supervision.hold, kHeld, 20ms);
    reap_workers();
    end_program_if_asked();
  }
}

void serve_mailbox() {
  if (mailbox.waiting == 0) return;
  mailbox.work(mailbox.data);
  mailbox.waiting = 0;
  os::futex_wake(mailbox.waiting);
}

void check_parent() {
  const auto parent = static_cast<pid_t>(os::sys(SYS_getppid));
  if (family.parent == parent) return;
  supervision.previous_parent = family.parent.exchange(parent);
  if (family.parent_death_signal != 0)
    os::sys(SYS_kill, family.root.load(), family.parent_death_signal.load());
}

// Returns how long they can wait.
Duration do_chores() {
  Duration sleep = kChoresPeriod;
  tend_cpu_timers(sleep);
  tend_timers(sleep);
  look_at_main_thread(sleep);
  tend_stops(sleep);
  refresh_command_line();
  suspect_dead_worker();
  return sleep;
}

[[noreturn]] void supervise() {
  watch_parent();
  for (Duration chores_due = os::now() + kChoresPeriod;;) {
    serve_mailbox();
    runtime_threads.supervisor.leave_if_asked();
    hold_still();
    const Duration now = os::now();
    if (supervision.chores_wanted.exchange(false) || now >= chores_due) chores_due = now + do_chores();
    const Duration timeout = std::min(route_strays(), chores_due - now);
    // These come after whatever may take signals, so that no wake-up is lost before the sleep.
    const bool reaped_all = reap_suspects();
    end_program_if_asked();
    check_parent();
    if (mailbox.waiting == 0 && supervision.hold == 0 && !supervision.chores_wanted)
      route_one_signal(reaped_all ? timeout : 1ms);
  }
}

}  // namespace

void watch_parent() { os::sys(SYS_prctl, PR_SET_PDEATHSIG, kWorkerExitSignal); }

bool is_or_was_parent(pid_t pid) { return pid == family.parent || pid == supervision.previous_parent; }

void await_wake_up() {
  for (int round = 0; round < 1000 && !mailbox.announced; ++round) os::sleep_for(1ms);
}

void hold_supervisor() {
  supervision.hold = kHoldWanted;
  wake_supervisor();
  while (supervision.hold != kHeld) os::futex_wait(supervision.hold, kHoldWanted);
}

void release_supervisor() {
  supervision.hold = 0;
  os::futex_wake(supervision.hold);
}

void lock_as_supervisor(os::Lock& lock) {
  while (!lock.try_lock_for(10ms)) {
    reap_workers();
    end_program_if_asked();
  }
}

void wake_supervisor() { send_own_signal(family.root, runtime_threads.supervisor.id(), kSupervisorSignal); }

void ask_for_chores() {
  if (!supervision.chores_wanted.exchange(true)) wake_supervisor();
}

void run_on_supervisor(void (*work)(void*), void* data, size_t size) {
  if (size > sizeof mailbox.data)
    os::fatal("a request of ", size, " bytes does not fit the supervisor's mailbox");
  const os::Locked locked(mailbox.lock);
  mailbox.work = work;
  std::memcpy(mailbox.data, data, size);
  mailbox.announced = false;
  mailbox.waiting = 1;
  wake_supervisor();
  mailbox.announced = true;
  while (mailbox.waiting != 0) os::futex_wait(mailbox.waiting, 1);
  std::memcpy(data, mailbox.data, size);
}

void start_supervisor() {
  family.parent = static_cast<pid_t>(os::sys(SYS_getppid));
  watch_main_thread();
  prepare_sentry();
  runtime_threads.supervisor.start(supervise);
}

}  // namespace nv::process
