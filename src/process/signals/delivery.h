// Bringing pending signals to the calling thread's handlers, on its way out of the runtime.
#pragma once

#include <ucontext.h>

#include "process/signals/real.h"

namespace nv::process {

enum class Target : uint8_t { kThread, kProcess };

// Keeps a real signal until the thread can queue it. A handler may call this wherever it interrupts.
void receive(const siginfo_t& info, Target target);
bool has_room_to_receive();

// Carries out the default action of each pending signal, up to the first that has a handler. Returns whether
// there is one, which attend() will then run. It decides whether an interrupted call fails or goes on.
// Unless the call has yet to begin, the thread may also gather here for a StopTask.
bool claim_signal(bool may_gather = true);
bool claimed_signal_restarts();

// With the context of the program's own code: catches up, and enters the handlers that are due.
void attend(ucontext_t& context);
void deliver_fault(const siginfo_t& info, ucontext_t& context);

// Returns the signal, -EAGAIN after the timeout, or -EINTR if another signal's handler is due.
long await_signal(SignalSet wanted, Duration timeout, siginfo_t& info);

// For sigsuspend and its kin: the mask holds until the call returns, or else until the handler that ends it
// does.
void begin_temporary_mask(SignalSet mask);
void end_temporary_mask();

// In a new thread or process, for those that its creator had received.
void drop_inherited_signals();

}  // namespace nv::process
