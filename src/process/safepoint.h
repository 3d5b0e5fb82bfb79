// Getting other threads' attention, and stopping them all.
//
// A safepoint is where a thread holds none of the runtime's locks: in the program's code, or asleep in a
// system call. A thread that is asleep is not disturbed unless it has a task to do. It catches up when it
// wakes.
#pragma once

#include "os/futex.h"
#include "process/self.h"

namespace nv::process {

class StopTask;

struct World {
  std::atomic<uint64_t> changes{0};
  os::Event progress;
  std::atomic<uint32_t> threads_leaving{0};  // They are no longer live, but have yet to tell their joiners.

  // The rest is for safepoint.cpp.
  os::Lock stop_lock;
  os::FutexWord stops{0};       // Odd while the world is stopped.
  os::FutexWord gatherings{0};  // Odd while threads are gathering for a task.
  std::atomic<uint32_t> complete_gathering{0};
  StopTask* task = nullptr;
  // For each thread: the gathering that it has joined, and the next number once it has done the task.
  std::atomic<uint32_t> reached[kMaxThreads] = {};
};
NV_EXTERN World world;

// Counts the changes that every thread must notice: to mappings, and world stops.
inline constexpr std::atomic<uint64_t>& world_changes = world.changes;
// Announces that a thread has caught up, stopped or gone.
inline constexpr os::Event& progress = world.progress;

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
class Blocked : os::Pinned {
 public:
  Blocked();
  ~Blocked();
};

enum class Caller : uint8_t { kProgramThread, kBackgroundThread };

// What each thread of the program does for itself once the world has stopped, such as saving its registers.
//
// A thread does it in the program's code, or in a call that the kernel has interrupted. The gate then goes on
// with that call as after any other interruption that the program does not see.
class StopTask {
 public:
  // `code` is where the program is, or 0 in a system call. A thread that may not is interrupted again.
  virtual bool may_run_at(Address code) = 0;
  // With the thread's mappings up to date, and its signals blocked.
  virtual void run() = 0;
  // In each thread that has run it, once the stop is over.
  virtual void continue_after() = 0;
  // On the thread that is stopping the world, which then gives up.
  virtual bool is_unwanted() = 0;

 protected:
  ~StopTask() = default;
};

// While one exists, every other thread of the program waits at a safepoint.
class WorldStop : os::Pinned {
 public:
  // Gives up if some thread has not stopped in time. A background thread also gives up waiting for its turn.
  explicit WorldStop(Caller caller, Duration timeout = os::kForever);
  // For a background thread. It is complete once every thread has run the task, which must outlive the
  // program.
  WorldStop(StopTask& task, Duration timeout);
  ~WorldStop();

  // False too if some thread was killed, since that one stopped at no safepoint.
  bool complete() const { return complete_; }

 private:
  void begin();

  Caller caller_;
  bool has_turn_ = false;
  bool complete_ = false;
};

// For the gate, where a thread attends to its signals.
void join_gathering(Address code);

// A process that is brought back from a snapshot is still in the stop in which that was taken, and its
// threads return from their task a second time. The first of these waits until all but the main one have.
void await_resumed_threads();
void end_resumed_stop();

}  // namespace nv::process
