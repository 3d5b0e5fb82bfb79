#include "process/signals/frames.h"

#include "arch/registers.h"
#include "process/calls/calls.h"
#include "process/life/death.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

constexpr size_t kSmallestStack = 2048;
constexpr int kAutoDisarm = static_cast<int>(1U << 31);

// It is read from the kernel when the runtime wakes.
NV_THREAD_STATE(stack_t, alternate, /*fork=*/os::kKept, /*resume=*/os::kKept);

bool on_alternate_stack(Address pointer) {
  return (alternate.ss_flags & kAutoDisarm) == 0 &&
         pointer - address_of(alternate.ss_sp) - 1 < alternate.ss_size;
}

stack_t describe_alternate_stack(Address pointer) {
  stack_t stack = alternate;
  if (on_alternate_stack(pointer)) stack.ss_flags |= SS_ONSTACK;
  return stack;
}

long set_alternate_stack(stack_t stack, Address pointer) {
  if (on_alternate_stack(pointer)) return -EPERM;
  const int mode = stack.ss_flags & ~kAutoDisarm;
  if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE) return -EINVAL;
  if (mode != SS_DISABLE && stack.ss_size < kSmallestStack) return -ENOMEM;
  alternate = mode == SS_DISABLE ? stack_t{nullptr, SS_DISABLE, 0}
                                 : stack_t{stack.ss_sp, stack.ss_flags & kAutoDisarm, stack.ss_size};
  return 0;
}

}  // namespace

bool push_signal_frame(const Taken& taken, SignalSet mask, ucontext_t& context) {
  const Address interrupted = arch::stack_pointer(context);
  const bool is_there = on_alternate_stack(interrupted);
  const bool switches = (taken.action.flags & SA_ONSTACK) != 0 && alternate.ss_size != 0 && !is_there;
  const Address top =
      switches ? address_of(alternate.ss_sp) + alternate.ss_size : interrupted - arch::kRedZone;
  const Address floor = switches || is_there ? address_of(alternate.ss_sp) : 0;
  if (!arch::enter_handler(context, taken.action.handler, taken.action.restorer, taken.info,
                           {mask, describe_alternate_stack(interrupted)}, top, floor)) {
    return false;
  }
  if ((alternate.ss_flags & kAutoDisarm) != 0) disable_alternate_stack();
  return true;
}

long on_sigreturn(Call& call) {
  arch::SignalSettings saved{};
  if (!arch::leave_handler(*call.context, saved)) die_by(SIGSEGV, call.context);
  set_alternate_stack(saved.alternate_stack, arch::stack_pointer(*call.context));
  set_mask(saved.mask);
  mirror_job_control();
  return kContextReplaced;
}

long on_sigaltstack(Call& call) {
  const stack_t old = describe_alternate_stack(call.stack);
  if (stack_t wanted{}; call[0] != 0) {
    if (!read_user(wanted, call[0])) return -EFAULT;
    if (const long result = set_alternate_stack(wanted, call.stack); result != 0) return result;
  }
  return write_optional(call[1], old);
}

void adopt_alternate_stack() { os::sys(SYS_sigaltstack, nullptr, &alternate); }

stack_t alternate_stack() { return alternate; }

void disable_alternate_stack() { alternate = {nullptr, SS_DISABLE, 0}; }

}  // namespace nv::process
