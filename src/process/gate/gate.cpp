#include "process/gate/gate.h"

#include <linux/prctl.h>

#include "os/cpu.h"
#include "os/text.h"
#include "process/gate/entry.h"
#include "process/gate/interposer.h"
#include "process/life/parking.h"
#include "process/memory/address_space.h"
#include "process/observer.h"
#include "process/safepoint.h"
#include "process/signals/delivery.h"
#include "process/standstill.h"

extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], __etext[];  // NOLINT: the linker's names

namespace nv::process {

constinit bool nv_gate_has_xsave = false;
constinit std::atomic<uint32_t> acquires_wanted{0};
NV_SHARED_STATE(Interposers, interposers, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

constexpr int kArgumentRegisters[] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};

bool synchronises(const Call& call, Trait how) {
  if (self.busy != 0 || (call.number == SYS_futex && call.internal)) return false;
  const bool wanted = (self.interest & how) != 0 || (how == kWaits && acquires_wanted != 0);
  return wanted && (spec_of(call.number).traits & how) != 0;
}

long serve(Call call) {
  if (self.busy == 0) {
    catch_up();
  } else {
    catch_up_mappings();
  }
  if (call.number == SYS_gettid) self.is_reusable = false;
  const bool only_asks = call.number == SYS_prlimit64 && call[2] == 0;
  if ((spec_of(call.number).traits & kAltersThread) != 0 && !only_asks) stop_parking();
  const Call original = call;
  // What such a call passes on, another thread may get before it returns.
  const bool copies = call.number == SYS_sendfile || call.number == SYS_copy_file_range;
  if (copies && synchronises(original, kWaits)) observers.notify(&Observer::acquire, original, 0);
  if (synchronises(original, kWakes)) observers.notify(&Observer::release, original);
  const Next next = spec_of(call.number).handler != nullptr ? spec_of(call.number).handler : pass;
  const Interposer interposer = self.busy == 0 ? interposer_of(call.number) : nullptr;
  note_call(call.number, call.arguments.data());
  const long result = interposer != nullptr ? interposer(call, next) : next(call);
  note_return();
  if (synchronises(original, kWaits)) observers.notify(&Observer::acquire, original, result);
  return result;
}

// Sets the flags as the cmp that the patch covers would have.
void emulate_compare(const Stub& stub, ucontext_t& context) {
  greg_t* registers = context.uc_mcontext.gregs;
  registers[REG_RIP] = static_cast<greg_t>(stub.resume);
  if (!stub.covers_compare()) return;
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

// Leaves the context as the kernel would before it delivers a signal: after the call, or at it again.
void complete(ucontext_t& context, Address site, const Stub* stub, long number, long result) {
  greg_t* registers = context.uc_mcontext.gregs;
  if (result == kRestartIfAsked && !claimed_signal_restarts()) result = -EINTR;
  const bool restart = result == kRestartIfAsked || result == kRestartAlways;
  registers[REG_RAX] = restart ? number : result;
  registers[REG_RIP] = static_cast<greg_t>(restart ? site : site + kSyscallSize);
  if (!restart && stub != nullptr) emulate_compare(*stub, context);
}

void finish_leaving(ucontext_t& context) {
  const GateFrame& frame = nv_gate_frame;
  greg_t* registers = context.uc_mcontext.gregs;
  for (size_t i = 0; i < std::size(kArgumentRegisters); ++i)
    registers[kArgumentRegisters[i]] = frame.arguments[i];
  registers[REG_RSP] = static_cast<greg_t>(frame.stack);
  self.in_gate = false;
  complete(context, frame.stub->site(), frame.stub, frame.number, frame.result);
}

bool between(Address address, const char* begin, const char* end) {
  return ByteRange{address_of(begin), address_of(end)}.contains(address);
}

}  // namespace

long open_gate() {
  nv_gate_has_xsave = os::has_xsave();
  return os::sys(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, &__ehdr_start[0],
                 address_of(__etext) - address_of(__ehdr_start), nullptr);
}

void interpose(std::initializer_list<long> numbers, Interposer interposer) {
  for (const long number : numbers) {
    const Interposer former = std::exchange(interposers[number], interposer);
    if (former != nullptr && former != interposer)
      os::fatal("two layers have taken over system call ", number);
  }
}

void serve_trap(ucontext_t& context) {
  const greg_t* registers = context.uc_mcontext.gregs;
  Call call{registers[REG_RAX],
            {},
            &context,
            false,
            registers[REG_RIP] - kSyscallSize,
            static_cast<Address>(registers[REG_RSP])};
  for (size_t i = 0; i < std::size(kArgumentRegisters); ++i) call[i] = registers[kArgumentRegisters[i]];
  count(config::Counter::kTraps);
  const InGate in_gate;

  const Stub* stub = stub_containing(call.site);
  if (stub != nullptr) {
    call.site = stub->site();
  } else if ((spec_of(call.number).traits & kNeedsContext) == 0 && self.busy == 0) {
    stub = note_trap(call.site, call.number);
  }
  call.internal = is_internal_site(call.site);
  const long result = serve(call);
  // A forked child has no stubs any more, but its site is whole again, and may run its own cmp.
  if (result != kContextReplaced) complete(context, call.site, awake ? stub : nullptr, call.number, result);
}

void nv_gate_slow(Rest rest) {
  GateFrame& frame = nv_gate_frame;
  Call call{frame.number, std::to_array(frame.arguments), nullptr, frame.stub->internal, frame.stub->site(),
            frame.stack};
  if (rest == Rest::kEverything) {
    frame.result = serve(call);
  } else {
    catch_up();
    const Call original = call;
    note_call(call.number, call.arguments.data());
    frame.result = finish_passing(call, frame.result);
    note_return();
    if (synchronises(original, kWaits)) observers.notify(&Observer::acquire, original, frame.result);
  }
  if (frame.result == kRestartIfAsked || frame.result == kRestartAlways) self.attention = true;
}

Place locate_interruption(ucontext_t& context) {
  greg_t* registers = context.uc_mcontext.gregs;
  const auto address = static_cast<Address>(registers[REG_RIP]);
  if (between(address, nv_gate_leaving, nv_gate_end)) {
    finish_leaving(context);
  } else if (between(address, nv_interruptible_window, nv_interruptible_return)) {
    const bool had_begun = registers[REG_RCX] == os::to_word(&nv_interruptible_return[0]);
    registers[REG_RAX] = had_begun ? kRestartIfAsked : kRestartAlways;
    registers[REG_RIP] = os::to_word(&nv_interruptible_return[0]);
  } else if (between(address, nv_gate_entry, nv_gate_leaving) || stub_containing(address) != nullptr) {
    return Place::kRuntime;
  }
  return self.in_gate || self.busy != 0 ? Place::kRuntime : Place::kProgram;
}

bool serve_gate_fault(ucontext_t& context) {
  greg_t& address = context.uc_mcontext.gregs[REG_RIP];
  if (address == os::to_word(&nv_attend)) {
    ++address;
  } else if (between(address, nv_gate_leaving, nv_gate_end)) {
    finish_leaving(context);
  } else if (const Stub* stub = stub_covering(address)) {
    emulate_compare(*stub, context);
  } else {
    return false;
  }
  return true;
}

}  // namespace nv::process
