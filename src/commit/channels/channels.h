// Dependence through system calls, for a policy that logs releases.
//
// A call that can wake a thread makes its channel carry what the caller depends on, and a call that can wait
// takes over what its channel carries. A channel is a pipe, a socket with its peer, a file, an eventfd, a
// signal, a futex word or a System V object. What passes through another program is not followed.
//
// Finding a channel takes system calls, so it is done only while some call has carried an open region.
#pragma once

#include <csignal>

#include "process/gate/call.h"

namespace nv::commit {

// Before a call that has the kernel move data or waiters from one channel to another.
void note_joining(const process::Call& call);
// After the thread's release, and before the call.
void release_to_channels(const process::Call& call);
// These also let the thread see what others have published.
void acquire_from_channels(const process::Call& call, long result);
void acquire_from_signal(const siginfo_t& signal);

}  // namespace nv::commit
