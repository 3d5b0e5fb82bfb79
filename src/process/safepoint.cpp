#include "process/safepoint.h"

#include "process/calls/seccomp.h"
#include "process/life/death.h"
#include "process/memory/address_space.h"
#include "process/observer.h"
#include "process/signals/own_signals.h"
#include "process/signals/real.h"
#include "process/signals/timers/cpu_timers.h"

namespace nv::process {

constinit std::atomic<uint64_t> world_changes{0};
constinit os::Event progress;

namespace {

constinit os::Lock stop_lock;
// Odd while the world is stopped.
constinit os::FutexWord stops{0};
NV_PER_THREAD uint32_t stops_seen = 0;
NV_PER_THREAD bool stopping = false;

bool send_poke(const Thread& thread) {
  const pid_t pid = thread.pid;
  return send_own_signal(pid, pid, kPokeSignal);
}

void enter_blocked() {
  self.thread->activity = Activity::kBlocked;
  progress.notify();
}

}  // namespace

bool poke(Thread& thread) {
  Activity found = Activity::kRunning;
  if (thread.activity.compare_exchange_strong(found, Activity::kPoked) && !send_poke(thread)) {
    Activity poked = Activity::kPoked;
    thread.activity.compare_exchange_strong(poked, Activity::kRunning);
  }
  return found != Activity::kBlocked;
}

void interrupt(Thread& thread) {
  if (!thread.interrupted.exchange(true) && !send_poke(thread)) thread.interrupted = false;
}

void note_poke() {
  self.was_poked = true;
  self.thread->interrupted = false;
  Activity expected = Activity::kPoked;
  self.thread->activity.compare_exchange_strong(expected, Activity::kRunning);
}

void catch_up() {
  for (uint64_t changes = 0; (changes = world_changes.load()) != self.changes_seen;) {
    const uint32_t stop = stops.load();
    if (stop % 2 != 0 && !stopping) {
      enter_blocked();
      os::futex_wait(stops, stop);
      leave_blocked();
      continue;
    }
    // The hook comes first, because it may reset protections that the program has since changed.
    if (std::exchange(stops_seen, stop) != stop) observers.notify(&Observer::resumed);
    catch_up_mappings();
    follow_cpu_timers(false);
    follow_filters();
    observers.notify(&Observer::follow);
    note_safepoint(changes);
    self.changes_seen = changes;
  }
}

Blocked::Blocked() { enter_blocked(); }

Blocked::~Blocked() {
  if (leave_blocked()) catch_up();
}

WorldStop::WorldStop(Caller caller, Duration timeout) : caller_(caller) {
  const Thread* own = caller == Caller::kProgramThread ? self.thread : nullptr;
  if (own != nullptr) {
    const Blocked blocked;
    stop_lock.lock();
  } else if (!stop_lock.try_lock_for(timeout)) {
    // The thread that has stopped the world may be waiting for this one.
    return;
  }
  has_turn_ = true;
  if (own != nullptr) stopping = true;
  ++stops;
  ++world_changes;
  const auto all_stopped = [&] {
    // A thread that is changing a mapping waits for this one, whose pokes may be blocked.
    if (own != nullptr) catch_up_mappings();
    bool stopped = true;
    for (Thread& thread : all_threads()) {
      if (&thread != own && thread.live() && thread.activity != Activity::kBlocked) stopped &= !poke(thread);
    }
    return stopped;
  };
  // A thread that goes to sleep on the fast path does not say so, hence the short waits.
  const Duration deadline = os::now() + timeout;
  while (!(complete_ = progress.wait_until(all_stopped, 200us)) && os::now() < deadline) {
  }
  complete_ = complete_ && !program_is_ending();
}

WorldStop::~WorldStop() {
  if (!has_turn_) return;
  ++stops;
  ++world_changes;
  os::futex_wake(stops);
  stop_lock.unlock();
  if (caller_ == Caller::kProgramThread && std::exchange(stopping, false) && awake) catch_up();
}

void reset_safepoints() {
  std::construct_at(&progress);
  self.changes_seen = world_changes;
}

}  // namespace nv::process
