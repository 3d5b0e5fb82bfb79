#include "process/life/parking.h"

#include <sched.h>

#include "arch/registers.h"
#include "os/atomic.h"
#include "os/futex.h"
#include "process/self.h"

namespace nv::process {
namespace {

// Only the first slots park, since a parked process keeps its memory.
constexpr ThreadIndex kParkingPlaces = 128;
constexpr Duration kLongestStay = 500ms;

struct ParkingPlace {
  os::Event changed;
  std::atomic<bool> assigned;
  Assignment assignment;
  rusage usage;
};

struct Parking {
  ParkingPlace places[kParkingPlaces];
  std::atomic<ThreadIndex> last_used;
  std::atomic<bool> is_stopped;

  void forget_processes() {
    for (ParkingPlace& place : std::span(places, last_used.exchange(0) + 1)) std::construct_at(&place);
  }
  void start_again() {
    forget_processes();
    is_stopped = false;
  }
};
NV_SHARED_STATE(Parking, parking, /*fork=*/&Parking::start_again, /*resume=*/&Parking::forget_processes);

std::span<Thread> threads_with_places() {
  return all_threads().first(std::min<size_t>(all_threads().size(), kParkingPlaces));
}

bool leave_parking(Thread& thread, Life next) {
  Life expected = Life::kParked;
  return thread.life.load() == expected && thread.life.compare_exchange_strong(expected, next);
}

}  // namespace

bool is_ordinary_thread(const Call& clone) {
  constexpr long kFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND | CLONE_THREAD |
                          CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
  return clone[0] == kFlags && arch::program_counter(*clone.context) == clone.site + arch::kSyscallSize;
}

bool prepare_to_park() {
  if (parking.is_stopped || self.index == kMainThread || self.index >= kParkingPlaces || !self.is_reusable)
    return false;
  os::raise_to(parking.last_used, self.index);
  os::sys(SYS_getrusage, RUSAGE_THREAD, &parking.places[self.index].usage);
  return true;
}

const Assignment* await_assignment() {
  ParkingPlace& place = parking.places[self.index];
  const auto is_decided = [&] { return place.assigned || self.thread->life == Life::kExited; };
  if (parking.is_stopped || !place.changed.wait_until(is_decided, kLongestStay)) dismiss(*self.thread);
  place.changed.wait_until(is_decided);
  return place.assigned.exchange(false) ? &place.assignment : nullptr;
}

Thread* claim_parked() {
  for (Thread& thread : threads_with_places()) {
    if (!parking.is_stopped && leave_parking(thread, Life::kLive)) return &thread;
  }
  return nullptr;
}

void assign(Thread& thread, const Call& clone) {
  ParkingPlace& place = parking.places[thread.index()];
  place.assignment.arguments = clone.arguments;
  arch::copy_registers(*clone.context, place.assignment.registers);
  place.assigned = true;
  place.changed.notify();
}

bool dismiss(Thread& thread) {
  if (!leave_parking(thread, Life::kExited)) return false;
  parking.places[thread.index()].changed.notify();
  return true;
}

void stop_parking() {
  if (!parking.is_stopped.exchange(true)) std::ranges::for_each(threads_with_places(), dismiss);
}

const rusage& earlier_usage(const Thread& thread) {
  return parking.places[thread.index() < kParkingPlaces ? thread.index() : kMainThread].usage;
}

void forget_earlier_usage() {
  if (self.index < kParkingPlaces) parking.places[self.index].usage = {};
}

}  // namespace nv::process
