// Pausing the program so that the memfd holds all of its state, and bringing it back from there.
//
// A thread pauses in the program's code, or in a call that the kernel has interrupted. It saves the live part
// of the runtime's stack and its NV_PER_THREAD globals, so that it comes back in the middle of the gate,
// which then goes on with the call as after any other interruption that the program does not see.
#pragma once

#include <csignal>

#include "os/clock.h"
#include "os/memory.h"
#include "process/threads.h"

namespace nv::process {

// The layer that saves the program.
class Saver {
 public:
  // For a signal from outside. If it returns true, the program does not get it.
  virtual bool takes_signal(int signal) = 0;
  // Whether a thread that is at this instruction could not come back.
  virtual bool is_transient(Address code) = 0;
  // On the supervisor, once the threads are gone. It may end the process with another status.
  virtual void program_exited(int status) = 0;
  // In the thread that dies by the signal, and takes the program with it.
  virtual void program_dying(int /*signal*/) {}
  // On the supervisor, when one of the program's children has been waited for.
  virtual void child_reaped(bool /*has_failed*/) {}
  // In each thread as it goes on after a pause, in this run or the next.
  virtual void thread_continues() {}
  // In the child.
  virtual void forked() = 0;

 protected:
  ~Saver() = default;
};

// Null unless the program can be resumed. Set it before the runtime wakes.
NV_EXTERN Saver* saver;

// No mapping uses these offsets of the memfd. The second are the saver's.
constexpr ByteRange kSavedThreads = ByteRange::sized(os::kPrivateZone.begin, kMaxThreads * 2 * kMiB);
constexpr ByteRange kSaversOffsets{kSavedThreads.end, os::kPrivateZone.end};

// For the background thread. While one is complete, nothing else changes the memfd or the descriptors.
class Pause {
 public:
  // Gives up if some thread has not paused in time, or when `is_unwanted` is set.
  Pause(Duration timeout, const std::atomic<bool>& is_unwanted);
  ~Pause();
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;

  bool complete() const { return complete_; }
  bool has_timed_out() const { return has_timed_out_; }
  // A process that has every mapping.
  static pid_t witness();

 private:
  bool complete_ = false;
  bool has_timed_out_ = false;
};

// In a new process, on a stack in os::kPrivateZone and with all signals blocked, once the mappings and the
// descriptors are back. The first lets go of what belonged to the old process, and starts the supervisor and
// the threads. The second lets them run, and becomes the main one.
void revive();
[[noreturn]] void continue_revived();

// The rest is for this layer.

// `code` is where the program is, or 0 in a system call.
void pause_if_asked(Address code);
// For a thread that is no longer live, but has yet to tell its joiner.
NV_EXTERN std::atomic<uint32_t> threads_leaving;

}  // namespace nv::process
