// What the calling thread knows of itself, and the guard around its entries into the runtime.
#pragma once

#include <csignal>

#include "arch/gate.h"
#include "arch/jumps.h"
#include "os/pinned.h"
#include "os/range.h"
#include "process/threads.h"

namespace nv::process {

// Which events the gate must tell for this thread. With none, a system call stays on the fast path.
enum Interest : uint8_t { kReleases = 1, kAcquires = 2 };

struct Self : arch::GateState {
  uint8_t interest = 0;
  bool holds_buffers = false;  // The current call must end with ZoneOwner::end_buffers().

  Thread* thread = &thread_table[kMainThread];
  ThreadIndex index = kMainThread;
  uint64_t changes_seen = 0;

  // Parts of the persistent zone that the kernel can use without a call to ZoneOwner::open_buffer.
  ByteRange readable;
  ByteRange writable;

  Address work_stack = 0;
  ByteRange signal_stack;
  volatile bool was_poked = false;  // Since the last Observer::before_sleep.
  bool is_reusable = false;         // Nothing yet speaks against giving its process to a later thread.
  bool is_creating_thread = false;  // So the stack that it maps is one of the C library's.
};

NV_EXTERN Self self asm("nv_self");
NV_EXTERN bool awake;
// While it is nonzero, every thread has an interest in acquires.
NV_EXTERN std::atomic<uint32_t> acquires_wanted;

[[gnu::always_inline]] inline void count(config::Counter counter, uint64_t amount = 1) {
  self.thread->counters.add(counter, amount);
}

// Inside one, the program's signals and world stops wait. They are attended to when the outermost ends.
// Do not wait in one for anything that another thread's program code must do.
class RuntimeScope : os::Pinned {
 public:
  RuntimeScope() {
    self.busy = self.busy + 1;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  ~RuntimeScope() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    self.busy = self.busy - 1;
    if (self.attention && self.busy == 0 && !self.in_gate) [[unlikely]] {
      arch::nv_attend();
    }
  }
};

// For a handler of the runtime's, which itself attends to what is waiting when it is done.
class InGate : os::Pinned {
 public:
  InGate() : was_(self.in_gate) { self.in_gate = true; }
  ~InGate() { self.in_gate = was_; }

 private:
  bool was_;
};

template <class Work>
void run_work(void* work) {
  (*static_cast<Work*>(work))();
}

template <class Work>
void call_on_stack(Address top, Work work) {
  arch::nv_call_on_stack(run_work<Work>, &work, top);
}

constexpr size_t kRuntimeStackSize = 256 * kKiB;

// Null unless this layer is never to wake. Threads then share the per-thread state, and this runs the work of
// one at a time. `caller` is the place in the program that the work is for.
using TakeTurn = void (*)(void (*run)(void*), void* work, const void* caller);
NV_EXTERN TakeTurn take_turn;

// Does the work in a RuntimeScope, off the program's stack, which may be small or lie in persistent memory.
template <class Work>
void in_runtime(Work work, const void* caller = __builtin_return_address(0)) {
  if (take_turn != nullptr) [[unlikely]] {
    Work copy = work;  // So that the usual path can keep it in registers.
    return take_turn(run_work<Work>, &copy, caller);
  }
  const RuntimeScope scope;
  const Address here = address_of(__builtin_frame_address(0));
  if (self.work_stack == 0 || self.in_gate || self.work_stack - here < kRuntimeStackSize) return work();
  call_on_stack(self.work_stack, work);
}

}  // namespace nv::process
