// Hearing of a signal that is about to end the program, while the runtime sleeps.
//
// A handler stands in for each action that is fatal, or will be once it has been used. The program never sees
// it, provided that it asks for its actions only while an UnwatchedSignal exists.
#pragma once

#include "os/pinned.h"

namespace nv::process {

// The function runs in a signal handler, and the signal then takes its course.
void watch_fatal_signals(void (*last_words)());
// Call it before the runtime wakes.
void stop_watching_fatal_signals();

// Gives the signal the program's own action for a moment. It does nothing unless signals are watched.
class UnwatchedSignal : os::Pinned {
 public:
  explicit UnwatchedSignal(long signal);
  ~UnwatchedSignal();

 private:
  int signal_ = 0;
};

}  // namespace nv::process
