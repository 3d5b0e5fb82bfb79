// The way into the gate from a system-call site that has been patched, and the patches themselves.
//
// The patch is a jump to a stub. The gate returns straight to the site's own code, never to the stub, so the
// contexts that handlers and unwinders see hold only addresses that have unwind tables. Which sites to patch,
// and where to find memory for stubs, is for the layer above.
#pragma once

#include <optional>

#include "arch/native.h"

namespace nv::arch {

// What the assembly uses of a thread's state. The layer above keeps it at the start of `nv_self`.
struct GateState {
  volatile bool attention = false;  // Something waits for the next safepoint: a signal, a stop, an exit.
  volatile bool in_gate = false;
  bool bypass = false;        // This is a vfork child, borrowing its parent's memory.
  uint8_t vector_format = 0;  // Set by prepare_gate().
  volatile int busy = 0;      // The depth of the runtime's own calls.
  Address gate_stack = 0;     // Its top. The page above is for the vector registers.
};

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
  kNothing,
  kTrap,
  kEverything,
  kFinish,  // The call was made, and its result is in the frame.
};

// Results that never reach the program. They have the kernel's own values and meanings.
constexpr long kRestartIfAsked = -512;  // Becomes EINTR unless the handler has SA_RESTART.
constexpr long kRestartAlways = -513;   // The call had not begun.

#pragma GCC visibility push(hidden)
extern "C" {
// The layer above defines these three. The fast path may use no vector register.
extern GateFrame nv_gate_frame;
Rest nv_gate_fast();
void nv_gate_slow(Rest rest);

// Makes a system call, unless `attention` is set or cut_call_short() comes first.
long nv_interruptible(long number, const long* arguments);
// Faults, so that what is waiting happens with a context for the program's handlers to see.
void nv_attend();
}
#pragma GCC visibility pop

// Before a thread's first call.
void prepare_gate(GateState& state);

// These are for the handler of a signal, which may find the thread anywhere in the assembly.
bool is_entering_gate(const ucontext_t& context);
// From there on all state is in the frame. With `attention` set, the thread faults there.
bool is_leaving_gate(const ucontext_t& context);
// Gives the context the arguments and the stack that the frame has.
void load_frame(const GateFrame& frame, ucontext_t& context);
// If the thread is in nv_interruptible() and has no result yet, makes that return one of the two above.
bool cut_call_short(ucontext_t& context);
// If the fault is that of nv_attend(), lets it return.
bool skip_attending(ucontext_t& context);
// With the call's result in place: does what else the patch covers, and goes on behind it.
void resume_behind(const Stub& stub, ucontext_t& context);

// How far from the site plan_stub() reads, each way.
constexpr size_t kSiteContext = 16;
// For a site that has just trapped with that call. The stub has no code yet.
Stub plan_stub(Address site, long number, bool internal);
// The jump to some stubs can reach only so many bytes, from the address that this returns.
constexpr size_t kFixedRoom = 256;
std::optional<Address> fixed_room_of(const Stub& stub);
// The others can lie in an area of this size, if that is within reach.
constexpr size_t kStubAreaSize = size_t{128} << 10;
bool is_within_reach(Address area, Address site);
// Gives the stub its code for that address. Returns false if it cannot lie there.
bool assemble_stub(Stub& stub, Address address);

using Jump = std::array<uint8_t, kJumpSize>;
Jump make_jump(Address from, Address to);
// Where the bytes at `from` lead, or 0 if they are no such jump.
Address target_of(const Jump& jump, Address from);
// A branch into the middle of a patch faults, however it was hidden. For the address of such a fault: where
// the patch would begin.
Address patch_around(Address fault);

// Two functions, for code that has little room: one jumps to `target`, and one makes that system call.
struct Trampolines {
  std::array<uint8_t, 16> to_target;
  std::array<uint8_t, 16> to_kernel;
};
Trampolines make_trampolines(Address target, long number);

}  // namespace nv::arch
