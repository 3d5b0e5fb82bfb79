// fork and vfork. A forked child gets a private copy of memory, and is an ordinary process with the runtime
// asleep.
#include <sched.h>

#include "arch/jumps.h"
#include "arch/registers.h"
#include "os/files/descriptors.h"
#include "os/text.h"
#include "process/calls/calls.h"
#include "process/gate/patching.h"
#include "process/life/children.h"
#include "process/life/rseq.h"
#include "process/life/thread.h"
#include "process/memory/change.h"
#include "process/memory/conversion/command_line.h"
#include "process/memory/conversion/fork_copy.h"
#include "process/observer.h"
#include "process/signals/frames.h"
#include "process/signals/signalfd.h"
#include "process/stores/stores.h"
#include "process/user_memory.h"
#include "process/zone_owner.h"

namespace nv::process {
namespace {

constexpr long kIdFlags = CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID;

// Makes a worker's child the first process's, and notes its pid before it can run. A child that was to end
// without a signal is noted too, since nothing would tell the supervisor of its end.
class Adoption {
 public:
  explicit Adoption(const Call& call)
      : call_(call),
        is_needed_(self.index != kMainThread || (call[0] & CSIGNAL) == 0),
        cell_(is_needed_ ? reserve_adoption() : nullptr) {}

  bool possible() const { return !is_needed_ || cell_ != nullptr; }
  long flags() const {
    const long own = call_[0] & ~(kIdFlags | CLONE_PIDFD);
    if (!is_needed_) return own;
    return own | CLONE_PARENT_SETTID | (self.index == kMainThread ? kWorkerExitSignal : CLONE_PARENT);
  }
  void* cell() const { return cell_; }
  long finish(long pid) const {
    if (pid < 0 && cell_ != nullptr) *cell_ = 0;
    if (pid > 0 && (call_[0] & CLONE_PARENT_SETTID) != 0) write_optional(call_[2], static_cast<pid_t>(pid));
    if (pid < 0 || (call_[0] & CLONE_PIDFD) == 0) return pid;
    // The kernel has one argument for both the pid and the descriptor.
    const long descriptor = os::sys(SYS_pidfd_open, pid, 0);
    if (!os::failed(descriptor) && write_user(call_[2], static_cast<int>(descriptor))) return pid;
    os::sys(SYS_kill, pid, SIGKILL);
    return os::failed(descriptor) ? descriptor : -EFAULT;
  }

 private:
  const Call& call_;
  bool is_needed_;
  std::atomic<pid_t>* cell_;
};

// The child leaves by sigreturn, which sets all of this at once.
void set_childs_context(ucontext_t& context, const Call& call, SignalSet mask) {
  set_saved_mask(context, mask);
  context.uc_stack = alternate_stack();
  if (call[1] != 0) arch::set_stack_pointer(context, call[1]);
}

// What must be undone in order comes first. The rest of the state then meets the fates that it has declared.
void fall_asleep(const Call& call) {
  set_childs_context(*call.context, call, self.thread->mask);
  unlock_copied_table();
  undo_patches();
  undo_store_patches();
  make_signalfds_real();
  os::close_kept_descriptors();
  observers.notify(&Observer::after_fork, true);
  ForkCopy::restore_protections();
  hand_back_actions(false);
  // The kernel will not change the alternate stack of a thread that is on it.
  call_on_stack(self.gate_stack, [&] { os::sys(SYS_sigaltstack, &call.context->uc_stack, nullptr); });

  restore_command_line();
  awake = false;
  os::apply_fork_fates();
  observers.notify(&Observer::forked);

  if ((call[0] & CLONE_CHILD_SETTID) != 0) *at<pid_t>(call[3]) = static_cast<pid_t>(os::sys(SYS_getpid));
  if ((call[0] & CLONE_CHILD_CLEARTID) != 0) os::sys(SYS_set_tid_address, call[3]);
}

long fork_program(const Call& call) {
  if (observers.any(&Observer::refuses_fork)) return -EPERM;
  const Adoption adoption(call);
  if (!adoption.possible()) return -EAGAIN;
  observers.notify(&Observer::before_fork);
  const WorldStop stop(Caller::kProgramThread);
  observers.notify(&Observer::copy_for_fork);
  const WithoutRseq without_rseq;
  ForkCopy copy;
  long pid = copy.make();
  if (pid == 0) pid = os::sys(SYS_clone, adoption.flags(), 0, adoption.cell(), 0, call[4]);
  if (pid == 0) {
    copy.install();
    fall_asleep(call);
  } else {
    observers.notify(&Observer::after_fork, false);
  }
  copy.discard();
  return pid == 0 ? 0 : adoption.finish(pid);
}

// The child borrows this thread's process, patched sites included, until it calls exec or exits.
long borrow_process(const Call& call) {
  const Adoption adoption(call);
  if (!adoption.possible()) return -EAGAIN;
  begin_zone_buffers();
  ucontext_t context{};
  std::memcpy(&context, call.context, offsetof(ucontext_t, uc_sigmask));
  set_childs_context(context, call, self.thread->mask);
  context.uc_stack = {nullptr, SS_DISABLE, 0};
  arch::set_call_result(context, 0);
  const auto child = [](void* resumed) {
    hand_back_actions(true);
    // A fault's frame must not land on the parent's.
    os::sys(SYS_sigaltstack, &static_cast<ucontext_t*>(resumed)->uc_stack, nullptr);
    arch::nv_resume(static_cast<ucontext_t*>(resumed));
  };
  observers.notify(&Observer::lend_process, true);
  long pid = 0;
  {
    const Blocked blocked;
    self.bypass = true;
    pid = arch::nv_clone(adoption.flags(), self.gate_stack, adoption.cell(), child, &context);
    self.bypass = false;
  }
  observers.notify(&Observer::lend_process, false);
  return adoption.finish(pid);
}

}  // namespace

long on_clone(Call& call) {
  if (call.number != SYS_clone)
    call.arguments = {SIGCHLD | (call.number == SYS_vfork ? CLONE_VM | CLONE_VFORK : 0)};
  if ((call[0] & CLONE_THREAD) != 0) return spawn_thread(call);
  if ((call[0] & CLONE_PIDFD) != 0 && (call[0] & CLONE_PARENT_SETTID) != 0) return -EINVAL;
  const bool shares_memory = (call[0] & CLONE_VM) != 0;
  if ((call[0] & (CLONE_FILES | CLONE_SIGHAND)) != 0 || (shares_memory && (call[0] & CLONE_VFORK) == 0)) {
    os::warn("clone with the flags ", os::Hex{static_cast<uint64_t>(call[0])},
             " is not supported once threads run");
    return -EINVAL;
  }
  has_started_process = true;
  return shares_memory ? borrow_process(call) : fork_program(call);
}

}  // namespace nv::process
