// The program's signal actions and pending signals, which all threads share.
#pragma once

#include <optional>

#include "process/safepoint.h"
#include "process/signals/real.h"

namespace nv::process {

// Sets the action unless `action` is null, and returns the one that there was.
Action exchange_action(int signal, const Action* action);
// Takes no lock, and so may be a moment out of date.
Action peek_action(int signal);
inline bool is_set_to_ignore(int signal) { return peek_action(signal).handler == kIgnore; }
// By its action or by default.
bool has_no_effect(int signal, const Action& action);

// Whether the thread would take the signal now.
bool accepts(const Thread& thread, int signal);

// Queues a signal for a thread, or for the process if that is null, and tells a thread that can take it.
// Returns 0, or -EAGAIN if the queue is full.
long post_signal(const siginfo_t& info, Thread* target, Caller caller);

struct Taken {
  siginfo_t info;
  Action action;
};
// Removes the calling thread's, or else the process's, first pending signal among `wanted`.
std::optional<Taken> take_signal(SignalSet wanted, bool runs_handler);

// For the calling thread and the process.
SignalSet pending_signals();
SignalSet pending_for_process();
// For any thread or the process.
SignalSet pending_anywhere();

// Changes the calling thread's mask, and finds other threads for the process's signals that it now blocks.
void set_mask(SignalSet mask);
// Drops what is pending for a thread that is exiting.
void abandon_signals(Life next);

// Holds the lock on all of this. The functions above take it themselves.
class SignalLock : os::Pinned {
 public:
  explicit SignalLock(Caller caller = Caller::kProgramThread);
  ~SignalLock();
};

}  // namespace nv::process
