#include "features/resume/threads/saved_thread.h"

#include <linux/prctl.h>
#include <sched.h>
#include <sys/resource.h>

#include "arch/jumps.h"
#include "arch/registers.h"
#include "features/resume/loading/deferrable.h"
#include "os/text.h"
#include "process/calls/cpu_time.h"
#include "process/calls/remote_calls.h"
#include "process/life/stacks.h"
#include "process/life/thread.h"
#include "process/memory/change.h"
#include "process/self.h"
#include "process/signals/real.h"
#include "process/signals/timers/cpu_timers.h"

namespace nv::resume {
namespace {

using process::self;
using process::ThreadIndex;

struct Scheduling {
  cpu_set_t affinity;
  long priority;

  static Scheduling current() {
    Scheduling own{{}, os::sys(SYS_getpriority, PRIO_PROCESS, 0)};
    os::sys(SYS_sched_getaffinity, 0, sizeof own.affinity, &own.affinity);
    return own;
  }
};

// It travels with the thread's other state.
struct KernelState {
  arch::HiddenRegisters registers;
  Address stack;
  long robust_list[2];
  char name[process::kNameSize];
  Scheduling scheduling;
  Duration cpu_time;
  Scheduling former_launchers;  // The launcher's of the run that was saved.
};

NV_THREAD_STATE(KernelState, kernel_state, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_SHARED_STATE(Scheduling, launchers, /*fork=*/os::kKept, /*resume=*/os::kKept);

constexpr size_t kRoomPerThread = kSavedThreads.size() / process::kMaxThreads;

size_t offset_of_globals(ThreadIndex index) { return kSavedThreads.begin + index * kRoomPerThread; }
size_t offset_of_stack(ThreadIndex index) { return offset_of_globals(index) + kRoomPerThread / 2; }

// Outside any RuntimeScope, only the stack that the thread is on holds live frames.
ByteRange live_stack() {
  const Address pointer = kernel_state.stack;
  return {pointer, self.signal_stack.contains(pointer) ? self.signal_stack.end : self.gate_stack + kPageSize};
}

void check_transfer(long result) {
  if (os::failed(result)) os::fatal("cannot copy a thread's state: ", os::Errno{result});
}

void write_thread(Address stack) {
  kernel_state.stack = stack;
  check_transfer(
      process::copy_into_memfd(process::per_thread_globals(), offset_of_globals(self.index), false));
  check_transfer(process::memfd->write_at(at(stack), live_stack().size(), offset_of_stack(self.index)));
}

// These fail if the new launcher allows less.
void restore_scheduling(const Scheduling& wanted) {
  if (std::memcmp(&wanted.affinity, &kernel_state.former_launchers.affinity, sizeof wanted.affinity) != 0)
    os::sys(SYS_sched_setaffinity, 0, sizeof wanted.affinity, &wanted.affinity);
  if (wanted.priority != kernel_state.former_launchers.priority)
    os::sys(SYS_setpriority, PRIO_PROCESS, 0, 20 - wanted.priority);
}

}  // namespace

void note_launchers_scheduling() { launchers = Scheduling::current(); }

void save_thread() {
  KernelState& state = kernel_state;
  arch::save_hidden_registers(state.registers);
  os::sys(SYS_get_robust_list, 0, &state.robust_list[0], &state.robust_list[1]);
  os::sys(SYS_prctl, PR_GET_NAME, &state.name[0]);
  note_kernel_area();
  state.scheduling = Scheduling::current();
  state.former_launchers = launchers;
  state.cpu_time =
      os::read_clock(CLOCK_THREAD_CPUTIME_ID) - process::earlier_cpu_time(CLOCK_THREAD_CPUTIME_ID);
  arch::nv_call_to_return_twice(write_thread);
}

void load_thread(ThreadIndex index) {
  const ByteRange globals = process::per_thread_globals();
  check_transfer(process::memfd->read_padded(at(globals.begin), globals.size(), offset_of_globals(index)));
  process::map_stacks_again();
  check_transfer(
      process::memfd->read_padded(at(kernel_state.stack), live_stack().size(), offset_of_stack(index)));
  os::apply_thread_resume_fates();
  process::use_signal_stack();
}

void enter_loaded_thread() {
  const KernelState& state = kernel_state;
  arch::restore_bases(state.registers);
  os::sys(SYS_set_robust_list, state.robust_list[0], state.robust_list[1]);
  os::sys(SYS_prctl, PR_SET_NAME, &state.name[0]);
  restore_scheduling(state.scheduling);
  process::carry_own_cpu_time(state.cpu_time);
  process::follow_cpu_timers(true);
  // The C library puts a thread's control block at the top of its stack.
  if (self.index != process::kMainThread) process::guard_stack(state.registers.thread_pointer);
  process::attach_resumed_thread();
  arch::restore_float_state(kernel_state.registers);
  arch::nv_return_again(state.stack);
}

}  // namespace nv::resume
