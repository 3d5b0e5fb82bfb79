// Finding a thread in entry.S, and finishing for it what it was doing there.
#include "arch/gate.h"

#include <algorithm>

#include "arch/jumps.h"
#include "arch/registers.h"
#include "arch/x86_64/features.h"
#include "arch/x86_64/library/layout.h"

#pragma GCC visibility push(hidden)
extern "C" const char nv_gate_entry[], nv_gate_leaving[], nv_gate_end[];
extern "C" const char nv_interruptible_window[], nv_interruptible_return[];
extern "C" const char nv_copy_access[], nv_copy_failed[];
extern "C" const char nv_runner_begin[], nv_runner_end[];
#pragma GCC visibility pop

namespace nv::arch {
namespace {

static_assert(offsetof(GateState, attention) == NV_SELF_ATTENTION &&
              offsetof(GateState, in_gate) == NV_SELF_IN_GATE &&
              offsetof(GateState, bypass) == NV_SELF_BYPASS &&
              offsetof(GateState, vector_format) == NV_SELF_HAS_XSAVE &&
              offsetof(GateState, busy) == NV_SELF_BUSY &&
              offsetof(GateState, gate_stack) == NV_SELF_GATE_STACK);
static_assert(offsetof(GateFrame, number) == NV_FRAME_NUMBER &&
              offsetof(GateFrame, arguments) == NV_FRAME_ARGUMENTS &&
              offsetof(GateFrame, result) == NV_FRAME_RESULT &&
              offsetof(GateFrame, stack) == NV_FRAME_STACK && offsetof(GateFrame, stub) == NV_FRAME_STUB);
static_assert(sizeof(Stub) == 64 && offsetof(Stub, resume) == NV_STUB_RESUME &&
              offsetof(Stub, operand) == NV_STUB_OPERAND && offsetof(Stub, form) == NV_STUB_FORM);
static_assert(static_cast<int>(Form::kCompare32) == NV_FORM_COMPARE_32 &&
              static_cast<int>(Rest::kNothing) == NV_FAST_DONE &&
              static_cast<int>(Rest::kTrap) == NV_FAST_TRAP && kRestartAlways == NV_RESTART_ALWAYS);

constexpr int kArgumentRegisters[] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};

bool is_between(const ucontext_t& context, const char* begin, const char* end) {
  return program_counter(context) >= address_of(begin) && program_counter(context) < address_of(end);
}

}  // namespace

// Without xsave, fxsave saves all the state there is.
void prepare_gate(GateState& state) { state.vector_format = CPU_FEATURE_PRESENT(OSXSAVE) ? 1 : 0; }

bool is_entering_gate(const ucontext_t& context) {
  return is_between(context, nv_gate_entry, nv_gate_leaving);
}

bool is_leaving_gate(const ucontext_t& context) { return is_between(context, nv_gate_leaving, nv_gate_end); }

std::array<long, 6> call_arguments(const ucontext_t& context) {
  std::array<long, 6> arguments{};
  for (size_t i = 0; i < arguments.size(); ++i)
    arguments[i] = context.uc_mcontext.gregs[kArgumentRegisters[i]];
  return arguments;
}

void load_frame(const GateFrame& frame, ucontext_t& context) {
  for (size_t i = 0; i < std::size(kArgumentRegisters); ++i)
    context.uc_mcontext.gregs[kArgumentRegisters[i]] = frame.arguments[i];
  set_stack_pointer(context, frame.stack);
}

bool cut_call_short(ucontext_t& context) {
  if (!is_between(context, nv_interruptible_window, nv_interruptible_return)) return false;
  const Address end = address_of(nv_interruptible_return);
  const bool had_begun = static_cast<Address>(context.uc_mcontext.gregs[REG_RCX]) == end;
  set_call_result(context, had_begun ? kRestartIfAsked : kRestartAlways);
  set_program_counter(context, end);
  return true;
}

bool skip_attending(ucontext_t& context) {
  if (program_counter(context) != address_of(&nv_attend)) return false;
  set_program_counter(context, address_of(&nv_attend) + 1);
  return true;
}

// Sets the flags as the cmp that the patch covers would have.
void resume_behind(const Stub& stub, ucontext_t& context) {
  greg_t* registers = context.uc_mcontext.gregs;
  registers[REG_RIP] = static_cast<greg_t>(stub.resume);
  if (!stub.covers_next()) return;
  // Moved to the top of the word, 32-bit operands give the same carry, zero, sign and overflow.
  const int shift = stub.form == Form::kCompare32 ? 32 : 0;
  const uint64_t left = static_cast<uint64_t>(registers[REG_RAX]) << shift;
  const uint64_t right = static_cast<uint64_t>(int64_t{stub.operand}) << shift;
  int64_t difference = 0;
  const bool overflow =
      __builtin_sub_overflow(static_cast<int64_t>(left), static_cast<int64_t>(right), &difference);
  constexpr greg_t kCarry = 0x1;
  constexpr greg_t kZero = 0x40;
  constexpr greg_t kSign = 0x80;
  constexpr greg_t kOverflow = 0x800;
  registers[REG_EFL] &= ~(kCarry | kZero | kSign | kOverflow);
  registers[REG_EFL] |= (left < right ? kCarry : 0) | (left == right ? kZero : 0) |
                        (difference < 0 ? kSign : 0) | (overflow ? kOverflow : 0);
}

bool is_copying(const ucontext_t& context) { return program_counter(context) == address_of(nv_copy_access); }

void fail_copy(ucontext_t& context) { set_program_counter(context, address_of(nv_copy_failed)); }

CallRunner copy_call_runner(Address page, std::string_view message) {
  std::ranges::copy(message,
                    std::copy(&nv_runner_begin[0], &nv_runner_end[0], reinterpret_cast<char*>(page)));
  return reinterpret_cast<CallRunner>(page);
}

}  // namespace nv::arch
