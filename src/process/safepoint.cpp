#include "process/safepoint.h"

#include "process/calls/seccomp.h"
#include "process/life/death.h"
#include "process/memory/address_space.h"
#include "process/observer.h"
#include "process/signals/own_signals.h"
#include "process/signals/real.h"
#include "process/signals/timers/cpu_timers.h"

namespace nv::process {

namespace {

// The stop for the fork ends in the child too.
void forget_gathering() {
  std::construct_at(&progress);
  world.threads_leaving = 0;
  world.gatherings = align_up(world.gatherings.load(), 2);
}

void await_tasks_again() {
  std::construct_at(&progress);
  for (const Thread& thread : all_threads()) world.reached[thread.index()] = 0;
}

}  // namespace

NV_SHARED_STATE(World, world, /*fork=*/forget_gathering, /*resume=*/await_tasks_again);

namespace {

struct OwnStop {
  uint32_t stops_seen = 0;
  bool is_exempt = false;  // It has stopped the world, or must catch up for a task.
};
NV_THREAD_STATE(OwnStop, own_stop, /*fork=*/os::kKept, /*resume=*/os::kKept);

bool send_poke(const Thread& thread) {
  const pid_t pid = thread.pid;
  return send_own_signal(pid, pid, kPokeSignal);
}

void enter_blocked() {
  self.thread->activity = Activity::kBlocked;
  progress.notify();
}

void end_stop() {
  ++world.stops;
  ++world_changes;
  os::futex_wake(world.stops);
  world.stop_lock.unlock();
}

bool is_behind(const Thread& thread) {
  return thread.live() &&
         (world.reached[thread.index()] != world.gatherings || thread.activity != Activity::kBlocked);
}

// Waits until all threads have gathered, or have done their task. One that is found where it cannot gather
// goes on, hence the repeated interruptions.
bool await_all_threads(Duration deadline) {
  const bool are_gathering = world.gatherings % 2 != 0;
  // One that runs may start another in a slot that has been looked at, so two sweeps must agree.
  const auto have_all_reached = [] {
    return std::ranges::none_of(all_threads(), is_behind) && std::ranges::none_of(all_threads(), is_behind) &&
           world.threads_leaving == 0;
  };
  for (Duration patience = 200us; os::now() < deadline && !program_is_ending() && !program_is_exiting();
       patience = std::min<Duration>(2 * patience, 4ms)) {
    if (are_gathering && world.task->is_unwanted()) break;
    for (Thread& thread : all_threads()) {
      if (are_gathering && is_behind(thread)) interrupt(thread);
    }
    if (progress.wait_until(have_all_reached, patience))
      return !program_is_ending() && std::ranges::any_of(all_threads(), &Thread::live);
  }
  return false;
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
    const uint32_t stop = world.stops.load();
    if (stop % 2 != 0 && !own_stop.is_exempt) {
      enter_blocked();
      os::futex_wait(world.stops, stop);
      leave_blocked();
      continue;
    }
    // The hook comes first, because it may reset protections that the program has since changed.
    if (std::exchange(own_stop.stops_seen, stop) != stop) observers.notify(&Observer::resumed);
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

void WorldStop::begin() {
  has_turn_ = true;
  ++world.stops;
  ++world_changes;
}

WorldStop::WorldStop(Caller caller, Duration timeout) : caller_(caller) {
  const Thread* own = caller == Caller::kProgramThread ? self.thread : nullptr;
  if (own != nullptr) {
    const Blocked blocked;
    world.stop_lock.lock();
  } else if (!world.stop_lock.try_lock_for(timeout)) {
    // The thread that has stopped the world may be waiting for this one.
    return;
  }
  if (own != nullptr) own_stop.is_exempt = true;
  begin();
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

// The threads gather before the world stops, since one may have to finish a stop of its own on the way. By
// then none can change a mapping any more.
WorldStop::WorldStop(StopTask& task, Duration timeout) : caller_(Caller::kBackgroundThread) {
  world.task = &task;
  const uint32_t gathering = ++world.gatherings;
  if (await_all_threads(os::now() + timeout) && world.stop_lock.try_lock()) {
    begin();
    world.complete_gathering = gathering;
  }
  ++world.gatherings;
  os::futex_wake(world.gatherings);
  complete_ = has_turn_ && await_all_threads(os::kForever);
}

WorldStop::~WorldStop() {
  if (!has_turn_) return;
  end_stop();
  if (caller_ == Caller::kProgramThread && std::exchange(own_stop.is_exempt, false) && awake) catch_up();
}

void join_gathering(Address code) {
  const uint32_t gathering = world.gatherings;
  if (gathering % 2 == 0 || self.busy != 0 || own_stop.is_exempt) return;
  StopTask& task = *world.task;
  if (!task.may_run_at(code)) return;
  uint32_t stop = 0;
  {
    // A thread that has yet to come may need something of this one.
    const Unmasked unmasked;
    world.reached[self.index] = gathering;
    const Blocked blocked;
    while (world.gatherings == gathering) os::futex_wait(world.gatherings, gathering);
    // If the program is ending, the stop may be over already.
    stop = world.stops;
    own_stop.is_exempt = world.complete_gathering == gathering && stop % 2 != 0;
  }
  if (!own_stop.is_exempt) return;
  const SignalSet mask = set_real_mask(kAsynchronous);
  catch_up();
  own_stop.is_exempt = false;
  task.run();
  {
    world.reached[self.index] = gathering + 1;
    const Blocked blocked;
    while (world.stops == stop) os::futex_wait(world.stops, stop);
  }
  task.continue_after();
  set_real_mask(mask);
}

void await_resumed_threads() {
  const auto is_in_task = [](const Thread& thread) {
    return thread.live() && world.reached[thread.index()] != world.gatherings;
  };
  while (
      !progress.wait_until([&] { return std::ranges::none_of(all_threads().subspan(1), is_in_task); }, 1ms)) {
  }
}

void end_resumed_stop() { end_stop(); }

}  // namespace nv::process
