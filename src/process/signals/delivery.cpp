#include "process/signals/delivery.h"

#include "arch/registers.h"
#include "process/life/death.h"
#include "process/life/supervisor.h"
#include "process/observer.h"
#include "process/signals/frames.h"
#include "process/signals/queues.h"
#include "process/signals/routing.h"
#include "process/signals/stops.h"

namespace nv::process {
namespace {

struct Received {
  siginfo_t info;
  Target target;
};

struct Delivery {
  // A ring that handlers fill and the thread empties, all in one process.
  Received inbox[32];
  std::atomic<uint32_t> received;
  uint32_t queued;

  std::optional<Taken> claimed;
  std::optional<SignalSet> mask_to_restore;
  const ucontext_t* program_context;  // The one that the thread would have had, had the kernel killed it.
};
NV_THREAD_STATE(Delivery, delivery, /*fork=*/drop_inherited_signals, /*resume=*/os::kKept);

void empty_inbox() {
  for (; delivery.queued != delivery.received; ++delivery.queued) {
    Received& entry = delivery.inbox[delivery.queued % std::size(delivery.inbox)];
    if (entry.info.si_code == SI_USER && entry.info.si_pid == self.thread->pid)
      entry.info.si_pid = program_id();
    if (entry.target == Target::kProcess) {
      on_supervisor([info = entry.info] { route_signal(info); });
    } else {
      post_signal(entry.info, self.thread, Caller::kProgramThread);
    }
  }
}

void enter(const Taken& taken, ucontext_t& context) {
  const SignalSet mask = self.thread->mask;
  if (!push_signal_frame(taken, delivery.mask_to_restore.value_or(mask), context)) die_by(SIGSEGV, &context);
  delivery.mask_to_restore.reset();
  set_mask(mask | taken.action.mask |
           ((taken.action.flags & SA_NODEFER) != 0 ? 0 : bit(taken.info.si_signo)));
}

}  // namespace

bool has_room_to_receive() { return delivery.received - delivery.queued < std::size(delivery.inbox); }

void receive(const siginfo_t& info, Target target) {
  if (has_room_to_receive()) delivery.inbox[delivery.received++ % std::size(delivery.inbox)] = {info, target};
}

bool claim_signal(bool may_gather) {
  while (!delivery.claimed) {
    self.attention = false;
    if (may_gather)
      join_gathering(delivery.program_context != nullptr ? arch::program_counter(*delivery.program_context)
                                                         : 0);
    empty_inbox();
    const std::optional<Taken> taken = take_signal(~self.thread->mask, true);
    if (!taken) return false;
    const int signal = taken->info.si_signo;
    if (has_no_effect(signal, taken->action)) continue;
    if (taken->action.handler != kDefault) {
      delivery.claimed = taken;
    } else if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) {
      stop_program(signal);
    } else {
      observers.notify_in_reverse(&Observer::signal_ends_program, false);
      die_by(signal, delivery.program_context);
    }
  }
  self.attention = true;
  return true;
}

bool claimed_signal_restarts() {
  return !delivery.claimed || (delivery.claimed->action.flags & SA_RESTART) != 0;
}

void attend(ucontext_t& context) {
  const InGate in_gate;
  delivery.program_context = &context;
  catch_up();
  while (claim_signal()) {
    // The handler may read what the sender wrote.
    if ((self.interest & kAcquires) != 0 || acquires_wanted != 0)
      observers.notify(&Observer::acquire_signal, delivery.claimed->info);
    enter(*std::exchange(delivery.claimed, std::nullopt), context);
  }
  delivery.program_context = nullptr;
}

void deliver_fault(const siginfo_t& info, ucontext_t& context) {
  const InGate in_gate;
  Action action = exchange_action(info.si_signo, nullptr);
  if (action.handler <= kIgnore || (self.thread->mask & bit(info.si_signo)) != 0) {
    observers.notify_in_reverse(&Observer::signal_ends_program, true);
    die_by(info.si_signo, &context);
  }
  enter({info, action}, context);
  if ((action.flags & SA_RESETHAND) != 0) {
    action.handler = kDefault;
    exchange_action(info.si_signo, &action);
  }
}

void begin_temporary_mask(SignalSet mask) {
  delivery.mask_to_restore = self.thread->mask;
  set_mask(mask);
}

void end_temporary_mask() {
  if (!delivery.claimed) set_mask(*std::exchange(delivery.mask_to_restore, std::nullopt));
}

void drop_inherited_signals() {
  delivery.queued = delivery.received;
  delivery.claimed.reset();
  delivery.mask_to_restore.reset();
}

}  // namespace nv::process
