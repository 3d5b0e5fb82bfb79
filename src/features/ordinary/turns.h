// The runtime has the state of one thread, so the program's threads take turns to use it.
#pragma once

#include "os/pinned.h"
#include "process/signals/real.h"

namespace nv::ordinary {

// Keeps signal handlers from finding the runtime in the middle of something.
class SignalsHeld : os::Pinned {
 public:
  SignalsHeld();
  ~SignalsHeld() { process::set_real_mask(mask_); }

 private:
  process::SignalSet mask_ = 0;
};

// A thread that has the turn may begin it again. These two need signals to be held.
void begin_turn();
void end_turn();
// In a forked child.
void forget_turns();

class [[nodiscard]] Turn : SignalsHeld {
 public:
  Turn() { begin_turn(); }
  ~Turn() { end_turn(); }
};

// For process::take_turn.
void run_in_turn(void (*run)(void*), void* work, const void* caller);
// In such work: the place in the program that it is for.
const void* caller_of_turn();

// What tells the calling thread from all that live. A forked child's is its parent's.
inline Address own_identity() { return address_of(__builtin_thread_pointer()); }

}  // namespace nv::ordinary
