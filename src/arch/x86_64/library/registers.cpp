#include "arch/registers.h"

#include <asm/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>

#include "arch/jumps.h"

namespace nv::arch {
namespace {

// glibc's ucontext_t starts with this, and goes on with a larger mask and fields of its own.
struct KernelContext {
  uint64_t flags;
  Address link;
  stack_t stack;
  mcontext_t machine;
  uint64_t mask;
};

struct SignalFrame {
  Address restorer;
  KernelContext context;
  siginfo_t info;
};

// The kernel describes its xsave area in the bytes that fxsave leaves to software.
size_t vector_state_size(const _libc_fpstate* state) {
  constexpr size_t kSoftwareBytes = 464;
  if (state == nullptr) return 0;
  const auto* description = reinterpret_cast<const _fpx_sw_bytes*>(address_of(state) + kSoftwareBytes);
  return description->magic1 == FP_XSTATE_MAGIC1 ? description->extended_size : sizeof *state;
}

Address get(const ucontext_t& context, int name) { return context.uc_mcontext.gregs[name]; }

void set(ucontext_t& context, int name, Address value) {
  context.uc_mcontext.gregs[name] = static_cast<greg_t>(value);
}

void control(int operation, Address argument) {
  system_call(SYS_arch_prctl, operation, static_cast<long>(argument));
}

}  // namespace

Address program_counter(const ucontext_t& context) { return get(context, REG_RIP); }
void set_program_counter(ucontext_t& context, Address address) { set(context, REG_RIP, address); }
Address stack_pointer(const ucontext_t& context) { return get(context, REG_RSP); }
void set_stack_pointer(ucontext_t& context, Address address) { set(context, REG_RSP, address); }

long call_number(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_RAX]; }
void set_call_result(ucontext_t& context, long result) { set(context, REG_RAX, result); }

bool is_write_fault(const ucontext_t& context) { return (get(context, REG_ERR) & 2) != 0; }
bool is_fetch_fault(const ucontext_t& context) { return (get(context, REG_ERR) & 16) != 0; }

bool return_from_bad_call(ucontext_t& context) {
  constexpr Address kPageFault = 14;
  Address caller = 0;
  if (get(context, REG_TRAPNO) != kPageFault || !is_fetch_fault(context) ||
      get(context, REG_CR2) != program_counter(context) ||
      !nv_copy(&caller, reinterpret_cast<void*>(stack_pointer(context)), sizeof caller)) {
    return false;
  }
  set_program_counter(context, caller);
  set_stack_pointer(context, stack_pointer(context) + sizeof caller);
  return true;
}

ucontext_t context_with_stack(Address caller_stack) {
  return context_of_caller(reinterpret_cast<const Address*>(caller_stack) - 2);
}

ucontext_t context_of_caller(const void* frame) {
  const auto* words = static_cast<const Address*>(frame);
  ucontext_t context{};
  set(context, REG_RBP, words[0]);
  set_program_counter(context, words[1] - 1);
  set_stack_pointer(context, address_of(&words[2]));
  return context;
}

bool enter_handler(ucontext_t& context, Address handler, Address restorer, const siginfo_t& info,
                   const SignalSettings& settings, Address top, Address floor) {
  constexpr Address kTrapAndDirectionFlags = 0x500;
  SignalFrame frame{
      restorer, {context.uc_flags, 0, settings.alternate_stack, context.uc_mcontext, settings.mask}, info};
  const size_t vector_size = vector_state_size(context.uc_mcontext.fpregs);
  auto* vectors = reinterpret_cast<_libc_fpstate*>((top - vector_size) & ~Address{63});
  auto* place =
      reinterpret_cast<SignalFrame*>(((address_of(vectors) - sizeof frame) & ~Address{15}) - sizeof restorer);
  if (vector_size != 0) frame.context.machine.fpregs = vectors;
  if (address_of(place) <= floor || !nv_copy(vectors, context.uc_mcontext.fpregs, vector_size) ||
      !nv_copy(place, &frame, sizeof frame)) {
    return false;
  }
  set_program_counter(context, handler);
  set_stack_pointer(context, address_of(place));
  set(context, REG_RDI, info.si_signo);
  set(context, REG_RSI, address_of(&place->info));
  set(context, REG_RDX, address_of(&place->context));
  set(context, REG_RAX, 0);
  set(context, REG_EFL, get(context, REG_EFL) & ~kTrapAndDirectionFlags);
  // With no saved state, the kernel gives the handler clean vector registers.
  context.uc_mcontext.fpregs = nullptr;
  return true;
}

bool leave_handler(ucontext_t& context, SignalSettings& settings) {
  KernelContext saved{};
  if (!nv_copy(&saved, reinterpret_cast<void*>(stack_pointer(context)), sizeof saved)) return false;
  settings = {saved.mask, saved.stack};
  // The vector state comes back into our own frame: the next handler's frame may overwrite the one that has
  // ended.
  _libc_fpstate* own = context.uc_mcontext.fpregs;
  context.uc_mcontext = saved.machine;
  if (saved.machine.fpregs == nullptr) return true;
  context.uc_mcontext.fpregs = own;
  return nv_copy(own, saved.machine.fpregs, vector_state_size(own));
}

void copy_registers(const ucontext_t& context, CopiedRegisters& copy) {
  std::ranges::copy(context.uc_mcontext.gregs, copy.general);
  std::memcpy(copy.float_state, context.uc_mcontext.fpregs, sizeof copy.float_state);
}

void load_registers(const CopiedRegisters& copy, ucontext_t& context) {
  std::ranges::copy(copy.general, context.uc_mcontext.gregs);
  std::memcpy(context.uc_mcontext.fpregs, copy.float_state, sizeof copy.float_state);
}

void set_thread_pointer(Address pointer) { control(ARCH_SET_FS, pointer); }

void save_hidden_registers(HiddenRegisters& saved) {
  __builtin_ia32_fxsave64(&saved.float_state);
  control(ARCH_GET_FS, address_of(&saved.thread_pointer));
  control(ARCH_GET_GS, address_of(&saved.second_base));
}

void restore_bases(const HiddenRegisters& saved) {
  set_thread_pointer(saved.thread_pointer);
  control(ARCH_SET_GS, saved.second_base);
}

// The gate saves the other vector registers, and a trap all of them.
void restore_float_state(const HiddenRegisters& saved) {
  asm volatile("fxrstor64 %0" : : "m"(saved.float_state));
}

// AMX tiles.
bool asks_for_more_registers(long number, int operation) {
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, of Linux 5.16.
  return number == SYS_arch_prctl && operation == kRequestPermission;
}

}  // namespace nv::arch
