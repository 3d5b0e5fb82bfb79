// What entry.S defines and uses.
#pragma once

#include <ucontext.h>

#include "process/gate/layout.h"
#include "process/gate/stub.h"
#include "process/self.h"

namespace nv::process {

// The registers of the call that is passing through the gate from a patched site.
struct GateFrame {
  long number;
  long arguments[6];
  long result;
  Address stack;
  const Stub* stub;
};

// What the fast path leaves to do.
enum class Rest : int {
  kNothing = NV_FAST_DONE,
  kTrap = NV_FAST_TRAP,
  kEverything,
  kFinish,  // The call was made, and its result is in the frame.
};

#pragma GCC visibility push(hidden)
extern "C" {
extern GateFrame nv_gate_frame;
extern bool nv_gate_has_xsave;

Rest nv_gate_fast();
void nv_gate_slow(Rest rest);

long nv_interruptible(long number, const long* arguments);
long nv_clone(long flags, Address top, void* parent_tid, void (*function)(void*), void* argument);
[[noreturn]] void nv_resume(ucontext_t* context);
bool nv_call_to_return_twice(void (*function)(Address stack));
[[noreturn]] void nv_return_again(Address stack);

extern const char nv_gate_entry[], nv_gate_leaving[], nv_gate_end[];
extern const char nv_interruptible_window[], nv_interruptible_return[];
extern const char nv_copy_access[], nv_copy_failed[];
extern const char nv_restorer[];
}
#pragma GCC visibility pop

static_assert(offsetof(Self, attention) == NV_SELF_ATTENTION && offsetof(Self, in_gate) == NV_SELF_IN_GATE &&
              offsetof(Self, bypass) == NV_SELF_BYPASS && offsetof(Self, gate_stack) == NV_SELF_GATE_STACK);
static_assert(offsetof(GateFrame, number) == NV_FRAME_NUMBER &&
              offsetof(GateFrame, arguments) == NV_FRAME_ARGUMENTS &&
              offsetof(GateFrame, result) == NV_FRAME_RESULT &&
              offsetof(GateFrame, stack) == NV_FRAME_STACK && offsetof(GateFrame, stub) == NV_FRAME_STUB);
static_assert(offsetof(Stub, resume) == NV_STUB_RESUME && offsetof(Stub, operand) == NV_STUB_OPERAND &&
              offsetof(Stub, form) == NV_STUB_FORM &&
              static_cast<int>(Form::kCompare32) == NV_FORM_COMPARE_32);

}  // namespace nv::process
