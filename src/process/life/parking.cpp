#include "process/life/parking.h"

#include <sched.h>

#include "os/futex.h"
#include "arch/registers.h"
#include "process/self.h"

namespace nv::process {
namespace {

// Only the first slots park, since a parked process keeps its memory.
constexpr ThreadIndex kBerths = 128;
constexpr Duration kLongestStay = 500ms;

struct Berth {
  os::Event changed;
  std::atomic<bool> assigned;
  Assignment assignment;
  rusage usage;
};

constinit Berth berths[kBerths] = {};
constinit std::atomic<bool> stopped{false};

std::span<Thread> threads_with_berths() {
  return all_threads().first(std::min<size_t>(all_threads().size(), kBerths));
}

bool leave_parking(Thread& thread, Life next) {
  Life expected = Life::kParked;
  return thread.life.load() == expected && thread.life.compare_exchange_strong(expected, next);
}

}  // namespace

bool is_ordinary_thread(const Call& clone) {
  constexpr long kFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND | CLONE_THREAD |
                          CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
  return clone[0] == kFlags &&
         arch::program_counter(*clone.context) == clone.site + arch::kSyscallSize;
}

bool prepare_to_park() {
  if (stopped || self.index == kMainThread || self.index >= kBerths || !self.is_reusable) return false;
  os::sys(SYS_getrusage, RUSAGE_THREAD, &berths[self.index].usage);
  return true;
}

const Assignment* await_assignment() {
  Berth& berth = berths[self.index];
  const auto is_decided = [&] { return berth.assigned || self.thread->life == Life::kExited; };
  if (stopped || !berth.changed.wait_until(is_decided, kLongestStay)) dismiss(*self.thread);
  berth.changed.wait_until(is_decided);
  return berth.assigned.exchange(false) ? &berth.assignment : nullptr;
}

Thread* claim_parked() {
  for (Thread& thread : threads_with_berths()) {
    if (!stopped && leave_parking(thread, Life::kLive)) return &thread;
  }
  return nullptr;
}

void assign(Thread& thread, const Call& clone) {
  Berth& berth = berths[thread.index()];
  berth.assignment.arguments = clone.arguments;
  arch::copy_registers(*clone.context, berth.assignment.registers);
  berth.assigned = true;
  berth.changed.notify();
}

bool dismiss(Thread& thread) {
  if (!leave_parking(thread, Life::kExited)) return false;
  berths[thread.index()].changed.notify();
  return true;
}

void stop_parking() {
  if (!stopped.exchange(true)) std::ranges::for_each(threads_with_berths(), dismiss);
}

const rusage& earlier_usage(const Thread& thread) {
  return berths[thread.index() < kBerths ? thread.index() : kMainThread].usage;
}

void forget_earlier_usage() {
  if (self.index < kBerths) berths[self.index].usage = {};
}

void empty_berths() {
  for (const Thread& thread : threads_with_berths()) std::construct_at(&berths[thread.index()]);
}

void reset_parking() {
  empty_berths();
  stopped = false;
}

}  // namespace nv::process
