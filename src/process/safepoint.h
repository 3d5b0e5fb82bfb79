// Getting other threads' attention, and stopping them all.
//
// A safepoint is where a thread holds none of the runtime's locks: in the program's code, or asleep in a
// system call. A thread that is asleep is never disturbed for the runtime's sake. It catches up when it
// wakes.
#pragma once

#include "os/futex.h"
#include "process/self.h"

namespace nv::process {

// Counts the changes that every thread must notice: to mappings, and world stops.
NV_EXTERN std::atomic<uint64_t> world_changes;
// Announces that a thread has caught up, stopped or gone.
NV_EXTERN os::Event progress;

// Makes a running thread look at the world. Returns false if it is blocked, and so will look by itself.
bool poke(Thread& thread);
// Makes the thread attend to its signals, even if that interrupts a system call.
void interrupt(Thread& thread);
// In the handler of the signal that both of these send.
void note_poke();

// The two halves of blocking. After the second, the thread must call catch_up() if it returned true.
[[gnu::always_inline]] inline bool try_enter_blocked() {
  Activity expected = Activity::kRunning;
  return self.thread->activity.compare_exchange_strong(expected, Activity::kBlocked);
}
// Spares a locked instruction, but once in a long while lets a poke interrupt the call.
[[gnu::always_inline]] inline bool try_enter_blocked_loosely() {
  if (self.thread->activity.load(std::memory_order_relaxed) != Activity::kRunning) return false;
  self.thread->activity.store(Activity::kBlocked, std::memory_order_release);
  return true;
}
[[gnu::always_inline]] inline bool leave_blocked() {
  // Sequentially consistent, against a thread that makes a change and then sees this one as blocked.
  self.thread->activity.exchange(Activity::kRunning);
  return world_changes.load() != self.changes_seen;
}

// At a safepoint: waits out a world stop, and applies what others have changed.
void catch_up();

// Counts the thread as blocked while it waits for something of the runtime's. It must hold no runtime lock.
class Blocked {
 public:
  Blocked();
  ~Blocked();
  Blocked(const Blocked&) = delete;
  Blocked& operator=(const Blocked&) = delete;
};

enum class Caller : uint8_t { kProgramThread, kBackgroundThread };

// While one exists, every other thread of the program waits at a safepoint.
class WorldStop {
 public:
  // Gives up if some thread has not stopped in time. A background thread also gives up waiting for its turn.
  explicit WorldStop(Caller caller, Duration timeout = os::kForever);
  ~WorldStop();
  WorldStop(const WorldStop&) = delete;
  WorldStop& operator=(const WorldStop&) = delete;

  // False too if some thread was killed, since that one stopped at no safepoint.
  bool complete() const { return complete_; }

 private:
  Caller caller_;
  bool has_turn_ = false;
  bool complete_ = false;
};

void reset_safepoints();

}  // namespace nv::process
