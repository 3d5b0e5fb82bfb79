#include "process/signals/real.h"

#include "arch/jumps.h"
#include "arch/registers.h"
#include "os/memory.h"
#include "os/text.h"
#include "process/calls/remote_calls.h"
#include "process/gate/gate.h"
#include "process/guard.h"
#include "process/keys.h"
#include "process/life/death.h"
#include "process/memory/address_space.h"
#include "process/memory/change.h"
#include "process/memory/withheld.h"
#include "process/safepoint.h"
#include "process/signals/delivery.h"
#include "process/signals/frames.h"
#include "process/signals/main_thread.h"
#include "process/signals/own_signals.h"
#include "process/signals/queues.h"
#include "process/signals/routing.h"
#include "process/signals/stops.h"
#include "process/signals/timers/cpu_timers.h"
#include "process/stores/stores.h"
#include "process/stores/stub_pages.h"
#include "process/zone_owner.h"

namespace nv::process {
namespace {

constexpr int kUserDispatch = 2;

struct RealMask {
  bool is_handlers;
  SignalSet for_terminal;
};
NV_THREAD_STATE(RealMask, real_mask, /*fork=*/os::kKept, /*resume=*/os::kKept);

Access access_in(const ucontext_t& context) {
  return arch::is_write_fault(context) ? Access::kWrite : Access::kRead;
}

bool serve_zone_fault(Address address, ucontext_t& context, InStub in_stub) {
  ucontext_t* const outer = std::exchange(own_sites.fault, in_stub == InStub::kNo ? &context : nullptr);
  const bool is_served = server_of(address).fault(address, access_in(context));
  own_sites.fault = outer;
  return is_served;
}

bool mend_fault(const siginfo_t& info, ucontext_t& context, InStub in_stub) {
  if (info.si_code == SEGV_PKUERR && apply_keys(context)) return true;
  const Address address = address_of(info.si_addr);
  const Access access = access_in(context);
  const InGate in_gate;
  const uint64_t seen = own_mappings_seen();
  if (is_in_zone(address) && serve_zone_fault(address, context, in_stub)) return true;
  if (grow_main_stack(address)) return true;
  if (supplier != nullptr) bring_in({address, address + 1});
  if (!catch_up_mappings() && access == Access::kWrite) allow_deferred_writes({address, address + 1});
  return own_mappings_seen() != seen;
}

Verdict ask_guards(const siginfo_t& info, const ucontext_t& context) {
  if (guards.empty() || info.si_signo != SIGSEGV || info.si_code == SI_KERNEL) return Verdict::kNoObjection;
  const InGate in_gate;
  for (Guard* guard : guards) {
    const Verdict verdict = guard->judge(address_of(info.si_addr), context);
    if (verdict != Verdict::kNoObjection) return verdict;
  }
  return Verdict::kNoObjection;
}

[[gnu::noinline]] void explain_fault(const siginfo_t& info, const ucontext_t& context, Verdict verdict) {
  const Address address = address_of(info.si_addr);
  os::Text line;
  if (verdict == Verdict::kDenied) guards.notify(&Guard::explain, address, context, line);
  if (line.empty() && info.si_signo == SIGSEGV && is_in_zone(address))
    server_of(address).explain(address, access_in(context), line);
  if (!line.empty()) report_denial(line, context);
}

bool has_jumped_astray(const siginfo_t& info, ucontext_t& context) {
  const bool may_have = info.si_code == SI_KERNEL ? is_among_stubs(arch::program_counter(context))
                                                  : arch::is_fetch_fault(context);
  const InGate in_gate;
  return info.si_signo == SIGSEGV && may_have && mend_stray_patch(context);
}

void on_fault(const siginfo_t& info, ucontext_t& context, InStub in_stub) {
  if (in_stub == InStub::kForAttention || has_jumped_astray(info, context)) return;
  const Verdict verdict = ask_guards(info, context);
  if (verdict == Verdict::kMended) return;
  if (verdict == Verdict::kNoObjection && info.si_signo == SIGSEGV &&
      (info.si_code == SI_KERNEL ? serve_gate_fault(context) : mend_fault(info, context, in_stub))) {
    return;
  }
  if (!arch::is_copying(context) && !self.bypass) explain_fault(info, context, verdict);
  if (info.si_signo == SIGBUS && zone_owner->bus_error(address_of(info.si_addr))) return;
  if (arch::is_copying(context)) {
    arch::fail_copy(context);
  } else if (self.bypass) {
    set_real_action(info.si_signo, {});
  } else if (self.in_gate || self.busy != 0) {
    die_by(info.si_signo, &context);
  } else {
    deliver_fault(info, context);
  }
}

// A signal for the process group reaches every thread's process, and only the first one's copy counts.
void on_sent_signal(const siginfo_t& info) {
  if (info.si_code == SI_KERNEL && (info.si_signo == SIGPROF || info.si_signo == SIGVTALRM)) {
    const bool blocked = (self.thread->mask & bit(info.si_signo)) != 0;
    if (is_profilers_signal(info.si_signo)) receive(info, blocked ? Target::kProcess : Target::kThread);
    return;
  }
  if (info.si_signo == SIGCONT && !pass_on_continue()) return;
  const bool from_own_call = (bit(info.si_signo) & kCausedByCalls) != 0 && info.si_pid == self.thread->pid;
  const bool for_this_thread = from_own_call || info.si_code == SI_TKILL || info.si_code == SI_TIMER ||
                               (info.si_code > 0 && info.si_code != SI_KERNEL && self.index != kMainThread);
  if (for_this_thread || self.index == kMainThread) {
    receive(info, for_this_thread ? Target::kThread : Target::kProcess);
  } else if (info.si_code < 0) {
    // Of what programs send, only kill() reaches a group.
    receive(info, accepts(*self.thread, info.si_signo) ? Target::kThread : Target::kProcess);
  } else if (info.si_code != SI_KERNEL) {
    report_signal_to_worker(info);
  }
}

void on_signal(int signal, siginfo_t* info, void* raw_context) {
  auto& context = *static_cast<ucontext_t*>(raw_context);
  if (is_step_in_stub(*info, context)) return;
  const bool was_masked = std::exchange(real_mask.is_handlers, true);
  apply_keys();
  const InStub in_stub = leave_store_stub(context, info);
  Place place = self.in_gate || self.busy != 0 ? Place::kRuntime : Place::kProgram;
  if (signal == SIGSYS && info->si_code == kUserDispatch) {
    // The calls of the 32-bit interface have other numbers and other registers.
    if (info->si_arch == arch::kAuditArch) {
      serve_trap(context);
    } else {
      arch::set_call_result(context, -ENOSYS);
    }
  } else if ((bit(signal) & kFaults) != 0 && info->si_code > 0) {
    on_fault(*info, context, in_stub);
  } else if (!self.bypass) {
    self.attention = true;
    if (is_poke(*info)) {
      note_poke();
      stop_if_program_ends();
      catch_up_mappings();
      make_remote_call();
      take_aimed_signals();
    } else {
      on_sent_signal(*info);
    }
    // A fault signal that someone sent can interrupt this very handler.
    place = was_masked ? Place::kRuntime : locate_interruption(context);
  }
  if (awake && !self.bypass && place == Place::kProgram && !was_masked) {
    if (self.attention) {
      // The fault may have sent the thread to a stub.
      leave_store_stub(context);
      attend(context);
    }
    set_saved_mask(context, resting_mask());
  }
  apply_keys(context);
  real_mask.is_handlers = was_masked;
}

Action real_action() {
  return {address_of(&on_signal), SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART | kHasRestorer,
          address_of(arch::nv_restorer), kAsynchronous};
}

}  // namespace

SignalSet set_real_mask(SignalSet mask) {
  SignalSet old = 0;
  os::sys(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &old, sizeof mask);
  return old;
}

void set_real_action(int signal, const Action& action) {
  os::sys(SYS_rt_sigaction, signal, &action, nullptr, sizeof action.mask);
}

SignalSet resting_mask() {
  // These reach a worker only as copies of what the whole group gets.
  constexpr SignalSet kWorkerMask = bit(SIGWINCH) | bit(SIGTSTP) | bit(SIGCHLD);
  return real_mask.for_terminal | (self.index == kMainThread ? kBlockedByMainThread : kWorkerMask);
}

void mirror_job_control() {
  SignalSet wanted = self.thread->mask & kTerminalAccess;
  for (const int signal : {SIGTTIN, SIGTTOU}) wanted |= is_set_to_ignore(signal) ? bit(signal) : 0;
  if (std::exchange(real_mask.for_terminal, wanted) != wanted && !real_mask.is_handlers)
    set_real_mask(resting_mask());
}

void use_signal_stack() {
  const stack_t stack{at(self.signal_stack.begin), 0, self.signal_stack.size()};
  if (const long result = os::sys(SYS_sigaltstack, &stack, nullptr); os::failed(result)) {
    os::fatal("cannot start threads from a handler on an alternate stack: ", os::Errno{result});
  }
}

void install_real_handlers() {
  for (int signal = 1; signal <= kSignalCount; ++signal) set_real_action(signal, real_action());
}

void take_over_signals() {
  adopt_alternate_stack();
  use_signal_stack();
  const Action ours = real_action();
  for (int signal = 1; signal <= kSignalCount; ++signal) {
    Action theirs{};
    if (os::sys(SYS_rt_sigaction, signal, &ours, &theirs, sizeof ours.mask) == 0)
      exchange_action(signal, &theirs);
  }
  // The supervisor can take only what is pending for the process, and not for this thread.
  const timespec no_wait{};
  for (siginfo_t info{};
       os::sys(SYS_rt_sigtimedwait, &kAsynchronous, &info, &no_wait, sizeof kAsynchronous) > 0;) {
    const bool for_thread = info.si_code == SI_TKILL || (bit(info.si_signo) & kCausedByCalls) != 0;
    post_signal(info, for_thread ? self.thread : nullptr, Caller::kProgramThread);
  }
}

void hand_back_actions(bool keep_faults) {
  for (int signal = 1; signal <= kSignalCount; ++signal) {
    if (!keep_faults || signal != SIGSEGV || is_set_to_ignore(signal))
      set_real_action(signal, peek_action(signal));
  }
}

Unmasked::Unmasked() : was_masked_(std::exchange(real_mask.is_handlers, false)) {
  if (was_masked_) set_real_mask(resting_mask());
}

Unmasked::~Unmasked() {
  if (was_masked_) set_real_mask(kAsynchronous);
  real_mask.is_handlers = was_masked_;
}

}  // namespace nv::process
