#include "process/life/thread.h"

#include <linux/futex.h>
#include <linux/prctl.h>
#include <sched.h>

#include "arch/registers.h"
#include "os/text.h"
#include "process/calls/calls.h"
#include "process/calls/cpu_time.h"
#include "process/calls/remote_calls.h"
#include "process/calls/usage.h"
#include "process/gate/gate.h"
#include "process/life/children.h"
#include "process/life/death.h"
#include "process/life/parking.h"
#include "process/life/robust_list.h"
#include "process/life/rseq.h"
#include "process/life/supervisor.h"
#include "process/life/unwinding.h"
#include "process/memory/change.h"
#include "process/observer.h"
#include "process/signals/delivery.h"
#include "process/signals/frames.h"
#include "process/signals/stops.h"
#include "process/signals/timers/cpu_timers.h"
#include "process/user_memory.h"

namespace nv::process {

NV_SHARED_STATE(const std::atomic<unsigned>*, c_library_threads, /*fork=*/os::kKept, /*resume=*/os::kKept);
// A forked child sets it when it wakes.
NV_SHARED_STATE(std::atomic<uint32_t>, live_threads, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

// The kernel clears this word only for a thread that shares its memory, so we do it.
NV_THREAD_STATE(long, tid_address, /*fork=*/os::kKept, /*resume=*/os::kKept);

void mark_owner_dead(long word_address) {
  uint32_t value = 0;
  if (!read_user(value, word_address)) return;
  const std::atomic_ref word(*at<uint32_t>(word_address));
  while ((value & FUTEX_TID_MASK) == static_cast<uint32_t>(self.thread->id())) {
    if (!word.compare_exchange_weak(value, (value & FUTEX_WAITERS) | FUTEX_OWNER_DIED)) continue;
    // The kernel itself hands a priority-inheriting lock on when this process ends, and refuses this wake.
    if ((value & FUTEX_WAITERS) != 0) os::sys(SYS_futex, word_address, FUTEX_WAKE, 1);
    return;
  }
}

// The kernel would walk the list too late: once the tid word is clear, the stack that holds it may be reused.
void release_robust_mutexes() {
  for_each_robust_mutex([](Address word) {
    self.is_reusable = false;
    mark_owner_dead(static_cast<long>(word));
  });
  os::sys(SYS_set_robust_list, nullptr, sizeof(robust_list_head));
}

void open_own_gate() {
  if (const long result = open_gate(); result != 0)
    os::fatal("cannot start a thread's gate: ", os::Errno{result});
}

void begin_thread(const Call& call, bool reused) {
  self.interest = 0;
  forget_rseq();
  tid_address = (call[0] & CLONE_CHILD_CLEARTID) != 0 ? call[3] : 0;
  self.thread->exit_word = tid_address;
  drop_inherited_signals();
  self.attention = false;
  disable_alternate_stack();
  count(config::Counter::kThreads);
  carry_own_cpu_time({});
  observers.notify(&Observer::thread_started, reused);
  leave_blocked();
  observers.notify(&Observer::thread_running, reused);
  catch_up();
  guard_stack(call[1]);
  if ((call[0] & CLONE_CHILD_SETTID) != 0) write_optional(call[3], self.thread->id());
  // Signals may have been queued for it, or for the process, before it ran.
  self.attention = true;
  arch::set_stack_pointer(*call.context, call[1]);
}

void become_thread(Thread& slot, const Call& call) {
  self.thread = &slot;
  self.index = slot.index();
  self.readable = self.writable = {};
  self.is_reusable = is_ordinary_thread(call);
  slot.pid = static_cast<pid_t>(os::sys(SYS_getpid));
  tie_to_first_process();
  open_own_gate();
  follow_cpu_timers(true);
  forget_earlier_usage();
  begin_thread(call, false);
}

// Returns from the exit of the last thread as from the clone of the next.
long become_next_thread(const Assignment& assignment, ucontext_t& context) {
  arch::load_registers(assignment.registers, context);
  const Address creators_stack = arch::stack_pointer(context);
  arch::set_call_result(context, 0);
  arch::set_thread_pointer(assignment.arguments[4]);
  mirror_job_control();
  begin_thread({SYS_clone, assignment.arguments, &context}, true);
  // A clone would have inherited this guard.
  guard_stack(creators_stack);
  return kContextReplaced;
}

}  // namespace

void tie_to_first_process() {
  if (self.index != kMainThread) {
    os::sys(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
    if (os::sys(SYS_getppid) != family.root) os::exit_process(1);
  }
  self.thread->untied = false;
}

void attach_resumed_thread() {
  tie_to_first_process();
  register_rseq();
  open_own_gate();
}

void await_finished_threads() {
  if (c_library_threads == nullptr) return;
  const auto have_gone = [] {
    return std::ranges::count_if(all_threads(), &Thread::live) <= std::max<ptrdiff_t>(*c_library_threads, 1);
  };
  const Blocked blocked;
  progress.wait_until(have_gone, 60s);
}

void adopt_main_thread() {
  Thread& main = *self.thread;
  family.root = main.pid = static_cast<pid_t>(os::sys(SYS_getpid));
  main.life = Life::kLive;
  live_threads = 1;
  if (os::sys(SYS_prctl, PR_GET_TID_ADDRESS, &tid_address) != 0) tid_address = os::to_word(own_id_field());
  main.exit_word = tid_address;
  main.call.number = CurrentCall::kNone;
  find_rseq();
}

void detach_from_memory() {
  find_rseq();
  unregister_rseq();
  os::sys(SYS_set_robust_list, nullptr, sizeof(robust_list_head));
  os::sys(SYS_set_tid_address, nullptr);
}

long spawn_thread(Call& call) {
  constexpr long kKept =
      CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_IO;
  self.is_creating_thread = false;
  if (call[1] == 0 || has_children_elsewhere()) return -EINVAL;
  Thread* parked = is_ordinary_thread(call) ? claim_parked() : nullptr;
  Thread* slot = parked != nullptr ? parked : claim_thread();
  if (slot == nullptr) return -EAGAIN;
  if (parked == nullptr) {
    slot->mappings_seen = own_mappings_seen();
    slot->alias = 0;
  }
  slot->mask = self.thread->mask.load();
  hand_down_remote_calls(*slot);
  observers.notify(&Observer::thread_spawning, slot->index());
  ++live_threads;
  if (parked != nullptr) {
    const pid_t pid = parked->id();
    write_optional(call[2], pid);
    assign(*parked, call);
    return pid;
  }

  const pid_t alias = slot->alias;
  if (alias != 0 && (call[0] & CLONE_PARENT_SETTID) != 0) write_optional(call[2], alias);
  // Every worker is a child of the main thread, which lives as long as the first process.
  const long flags = (call[0] & kKept & ~(alias != 0 ? CLONE_PARENT_SETTID : 0)) | CLONE_CHILD_SETTID |
                     (self.index == kMainThread ? kWorkerExitSignal : CLONE_PARENT);
  long pid = 0;
  {
    const WithoutRseq without_rseq;
    pid = os::sys(SYS_clone, flags, 0, call[2], &slot->pid, call[4]);
    if (pid == 0) become_thread(*slot, call);
  }
  if (pid > 0) {
    slot->pid = static_cast<pid_t>(pid);
    slot->registered = true;
    ask_for_sentry();
  } else if (pid < 0) {
    --live_threads;
    observers.notify(&Observer::spawn_failed, slot->index());
    slot->life = Life::kFree;
  }
  return pid > 0 && alias != 0 ? alias : pid;
}

long on_exit_thread(Call& call) {
  set_real_mask(kAsynchronous);
  if (--live_threads == 0) return on_exit_program(call);
  observers.notify(&Observer::thread_exiting);
  release_robust_mutexes();
  observers.notify(&Observer::thread_exited);
  unregister_rseq();
  publish_usage();
  // It is parked before its joiner hears, so that the joiner's next thread finds it.
  const bool parks = prepare_to_park();
  if (parks) self.thread->activity = Activity::kBlocked;
  ++world.threads_leaving;
  abandon_signals(parks ? Life::kParked : Life::kExited);
  if (tid_address != 0 && write_user(tid_address, pid_t{0})) os::sys(SYS_futex, tid_address, FUTEX_WAKE, 1);
  --world.threads_leaving;
  progress.notify();
  if (const Assignment* next = parks ? await_assignment() : nullptr)
    return become_next_thread(*next, *call.context);
  if (self.index != kMainThread) os::exit_process(0);
  self.thread->activity = Activity::kBlocked;
  os::sleep_for_ever();
}

long on_set_tid_address(Call& call) {
  tid_address = call[0];
  self.thread->exit_word = tid_address;
  return self.thread->id();
}

}  // namespace nv::process
