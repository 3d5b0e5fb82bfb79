// The supervisor: a real thread in the first process. It takes the signals sent to the program's pid, reaps
// the threads' processes, makes the calls that only the first process can make, and ends the program.
//
// Any thread can be killed at any moment, and the supervisor must then end the rest, so it never waits for a
// thread without also watching for that.
#pragma once

#include <csignal>
#include <cstring>

#include "os/futex.h"
#include "process/gate/call.h"
#include "process/safepoint.h"

namespace nv::process {

struct Family {
  std::atomic<pid_t> root;    // The pid that the program sees.
  std::atomic<pid_t> parent;  // The first process's.
  std::atomic<int> parent_death_signal;
};
NV_EXTERN Family family;

void start_supervisor();
void wake_supervisor();
void reset_supervisor();

// Runs a job that does not block. Its captures are copied, and any pointer among them is meaningless there.
void run_on_supervisor(void (*job)(void*), void* data, size_t size);
template <class Job>
auto on_supervisor(Job job) {
  struct Request {
    Job job;
    decltype(job()) result;
  } request{job, {}};
  run_on_supervisor(
      [](void* data) { static_cast<Request*>(data)->result = static_cast<Request*>(data)->job(); }, &request,
      sizeof request);
  return request.result;
}

// Has it do at once what it does ten times a second: tend the CPU timers and the sentry.
void ask_for_chores();

// For the background thread. In between, the supervisor only watches for deaths, and the caller may route
// signals.
void hold_supervisor();
void release_supervisor();

// The rest is for the supervisor.

// Returns once the signal that announces the current job has been sent.
void await_wake_up();
// Takes a lock whose holder may be killed.
void lock_as_supervisor(os::Lock& lock);
// Asks the kernel to announce the death of the first process's parent. Changing credentials undoes it.
void watch_parent();
// Whether it is that parent, or the one before.
bool is_or_was_parent(pid_t pid);

}  // namespace nv::process
