// Pausing the job so that the memfd holds all of its state, and bringing it back from there.
//
// A pause is a world stop in which each thread saves itself. So a thread comes back in the middle of the
// gate.
#pragma once

#include <atomic>

#include "process/safepoint.h"

namespace nv::resume {

// For the committer. While one is complete, nothing else changes the memfd or the descriptors.
class Pause : os::Pinned {
 public:
  // Gives up if some thread has not paused in time, or when `is_unwanted` is set.
  Pause(Duration timeout, const std::atomic<bool>& is_unwanted);
  ~Pause();

  bool complete() const { return stop_.complete(); }
  bool has_timed_out() const { return has_timed_out_; }
  // A process that has every mapping.
  static pid_t witness();

 private:
  Duration deadline_;
  process::WorldStop stop_;
  bool has_timed_out_;
};

// In a new process, on a stack in os::kPrivateZone and with all signals blocked, once the mappings and the
// descriptors are back. The first applies the resume fates, and starts the supervisor and the threads. The
// second lets them run, and becomes the main one.
void revive();
[[noreturn]] void continue_revived();

// For a thread that is being started.
void give_id_to(process::Thread& thread);

}  // namespace nv::resume
