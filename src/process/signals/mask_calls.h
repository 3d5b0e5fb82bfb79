// Waiting for signals, for sigtimedwait and signalfd.
#pragma once

#include "os/clock.h"
#include "process/signals/real.h"

namespace nv::process {

// Returns the signal, -EAGAIN after the timeout, or -EINTR if another signal's handler is due.
long await_signal(SignalSet wanted, Duration timeout, siginfo_t& info);

}  // namespace nv::process
