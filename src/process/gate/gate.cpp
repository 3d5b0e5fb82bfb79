#include "process/gate/gate.h"

#include <linux/prctl.h>

#include "arch/registers.h"
#include "os/text.h"
#include "process/gate/interposer.h"
#include "process/gate/patching.h"
#include "process/life/parking.h"
#include "process/memory/address_space.h"
#include "process/memory/withheld.h"
#include "process/observer.h"
#include "process/safepoint.h"
#include "process/signals/delivery.h"
#include "process/standstill.h"

extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], __etext[];  // NOLINT: the linker's names

namespace nv::arch {
NV_THREAD_STATE(GateFrame, nv_gate_frame, /*fork=*/os::kKept, /*resume=*/os::kKept);
}  // namespace nv::arch

namespace nv::process {

NV_SHARED_STATE(Interposers, interposers, /*fork=*/os::kReset, /*resume=*/os::kKept);
NV_SHARED_STATE(std::atomic<uint32_t>, acquires_wanted, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

bool synchronises(const Call& call, Trait how) {
  if (self.busy != 0 || (call.number == SYS_futex && call.internal)) return false;
  const bool wanted = (self.interest & how) != 0 || (how == kWaits && acquires_wanted != 0);
  return wanted && (spec_of(call.number).traits & how) != 0;
}

void finish_call(const Call& call, long result) {
  note_return();
  if (self.holds_buffers) zone_owner->end_buffers(result);
  if (synchronises(call, kWaits)) observers.notify(&Observer::acquire, call, result);
}

long serve(Call call) {
  if (supplier != nullptr && !bring_in_for(call)) return kRestartAlways;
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
  finish_call(original, result);
  return result;
}

// Leaves the context as the kernel would before it delivers a signal: after the call, or at it again.
void complete(ucontext_t& context, Address site, const Stub* stub, long number, long result) {
  if (result == kRestartIfAsked && !claimed_signal_restarts()) result = -EINTR;
  const bool restart = result == kRestartIfAsked || result == kRestartAlways;
  arch::set_call_result(context, restart ? number : result);
  arch::set_program_counter(context, restart ? site : site + arch::kSyscallSize);
  if (!restart && stub != nullptr) arch::resume_behind(*stub, context);
}

// Returns whether the thread was leaving the gate.
bool finish_leaving(ucontext_t& context) {
  if (!arch::is_leaving_gate(context)) return false;
  const arch::GateFrame& frame = arch::nv_gate_frame;
  arch::load_frame(frame, context);
  self.in_gate = false;
  complete(context, frame.stub->site(), frame.stub, frame.number, frame.result);
  return true;
}

}  // namespace

long open_gate() {
  arch::prepare_gate(self);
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
  Call call{arch::call_number(context),
            arch::call_arguments(context),
            &context,
            false,
            arch::program_counter(context) - arch::kSyscallSize,
            arch::stack_pointer(context)};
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
  // A forked child has no stubs any more, but its site is whole again, and runs by itself what the patch
  // covered.
  if (result != kContextReplaced) complete(context, call.site, awake ? stub : nullptr, call.number, result);
}

extern "C" void nv_gate_slow(arch::Rest rest) {
  arch::GateFrame& frame = arch::nv_gate_frame;
  Call call{frame.number, std::to_array(frame.arguments), nullptr, frame.stub->internal, frame.stub->site(),
            frame.stack};
  if (rest == arch::Rest::kEverything) {
    frame.result = serve(call);
  } else {
    catch_up();
    const Call original = call;
    note_call(call.number, call.arguments.data());
    frame.result = finish_passing(call, frame.result);
    finish_call(original, frame.result);
  }
  if (frame.result == kRestartIfAsked || frame.result == kRestartAlways) self.attention = true;
}

Place locate_interruption(ucontext_t& context) {
  if (!finish_leaving(context) && !arch::cut_call_short(context) &&
      (arch::is_entering_gate(context) || stub_containing(arch::program_counter(context)) != nullptr)) {
    return Place::kRuntime;
  }
  return self.in_gate || self.busy != 0 ? Place::kRuntime : Place::kProgram;
}

bool serve_gate_fault(ucontext_t& context) {
  if (arch::skip_attending(context) || finish_leaving(context)) return true;
  const Stub* stub = stub_covering(arch::program_counter(context));
  if (stub != nullptr) arch::resume_behind(*stub, context);
  return stub != nullptr;
}

}  // namespace nv::process
