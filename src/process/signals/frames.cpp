#include "process/signals/frames.h"

#include "process/calls/calls.h"
#include "process/life/death.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

constexpr size_t kRedZone = 128;
constexpr size_t kSmallestStack = 2048;
constexpr int kAutoDisarm = static_cast<int>(1U << 31);
constexpr greg_t kTrapAndDirectionFlags = 0x500;

// glibc's ucontext_t starts with this, and goes on with a larger mask and fields of its own.
struct KernelContext {
  uint64_t flags;
  Address link;
  stack_t stack;
  mcontext_t machine;
  SignalSet mask;
};

struct Frame {
  Address restorer;
  KernelContext context;
  siginfo_t info;
};

NV_PER_THREAD stack_t alternate{nullptr, SS_DISABLE, 0};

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

// The kernel describes its xsave area in the bytes that fxsave leaves to software.
size_t vector_state_size(const _libc_fpstate* state) {
  constexpr size_t kSoftwareBytes = 464;
  if (state == nullptr) return 0;
  const auto* description = at<const _fpx_sw_bytes>(address_of(state) + kSoftwareBytes);
  return description->magic1 == FP_XSTATE_MAGIC1 ? description->extended_size : sizeof *state;
}

}  // namespace

bool push_signal_frame(const Taken& taken, SignalSet mask, ucontext_t& context) {
  greg_t* registers = context.uc_mcontext.gregs;
  const auto interrupted = static_cast<Address>(registers[REG_RSP]);
  Frame frame{taken.action.restorer,
              {context.uc_flags, 0, describe_alternate_stack(interrupted), context.uc_mcontext, mask},
              taken.info};
  const bool switches =
      (taken.action.flags & SA_ONSTACK) != 0 && alternate.ss_size != 0 && !on_alternate_stack(interrupted);
  const Address top = switches ? address_of(alternate.ss_sp) + alternate.ss_size : interrupted - kRedZone;
  const size_t vector_size = vector_state_size(context.uc_mcontext.fpregs);
  const Address vectors = align_down(top - vector_size, 64);
  const Address place = align_down(vectors - sizeof frame, 16) - sizeof frame.restorer;
  if ((switches || on_alternate_stack(interrupted)) && place <= address_of(alternate.ss_sp)) return false;
  if (vector_size != 0) frame.context.machine.fpregs = at<_libc_fpstate>(vectors);
  if (!nv_copy(at(vectors), context.uc_mcontext.fpregs, vector_size) ||
      !write_user(static_cast<long>(place), frame)) {
    return false;
  }
  if ((alternate.ss_flags & kAutoDisarm) != 0) disable_alternate_stack();

  registers[REG_RIP] = static_cast<greg_t>(taken.action.handler);
  registers[REG_RSP] = static_cast<greg_t>(place);
  registers[REG_RDI] = taken.info.si_signo;
  registers[REG_RSI] = os::to_word(&at<Frame>(place)->info);
  registers[REG_RDX] = os::to_word(&at<Frame>(place)->context);
  registers[REG_RAX] = 0;
  registers[REG_EFL] &= ~kTrapAndDirectionFlags;
  // With no saved state, the kernel gives the handler clean vector registers.
  context.uc_mcontext.fpregs = nullptr;
  return true;
}

long on_sigreturn(Call& call) {
  KernelContext saved{};
  if (!read_user(saved, static_cast<long>(call.stack))) die_by(SIGSEGV, call.context);
  // The vector state comes back into our own frame: the next handler's frame may overwrite the one that has
  // ended.
  _libc_fpstate* own = call.context->uc_mcontext.fpregs;
  call.context->uc_mcontext = saved.machine;
  if (saved.machine.fpregs != nullptr) {
    if (!nv_copy(own, saved.machine.fpregs, vector_state_size(own))) die_by(SIGSEGV, call.context);
    call.context->uc_mcontext.fpregs = own;
  }
  set_alternate_stack(saved.stack, saved.machine.gregs[REG_RSP]);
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
