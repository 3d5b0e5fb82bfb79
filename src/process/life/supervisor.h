// The supervisor: a real thread in the first process. It takes the signals sent to the program's pid, reaps
// the threads' processes, makes the calls that only the first process can make, and ends the program.
//
// Any thread can be killed at any moment, and the supervisor must then end the rest, so it never waits for a
// thread without also watching for that.
#pragma once

#include <csignal>
#include <cstring>

#include "os/futex.h"
#include "process/safepoint.h"

namespace nv::process {

struct Family {
  std::atomic<pid_t> root;    // The pid that the program sees.
  std::atomic<pid_t> parent;  // The first process's.
  std::atomic<int> parent_death_signal;

  void forget_signal() { parent_death_signal = 0; }
};
NV_EXTERN Family family;

void start_supervisor();
void wake_supervisor();

// Runs work that does not block. Its captures are copied, and any pointer among them is meaningless there.
void run_on_supervisor(void (*work)(void*), void* data, size_t size);
template <class Work>
auto on_supervisor(Work work) {
  if constexpr (std::is_void_v<decltype(work())>) {
    run_on_supervisor([](void* data) { (*static_cast<Work*>(data))(); }, &work, sizeof work);
  } else {
    struct Request {
      Work work;
      decltype(work()) result;
    } request{work, {}};
    run_on_supervisor(
        [](void* data) { static_cast<Request*>(data)->result = static_cast<Request*>(data)->work(); },
        &request, sizeof request);
    return request.result;
  }
}

// Has it do at once what it does ten times a second: tend the CPU timers and the sentry.
void ask_for_chores();

// For the background thread. In between, the supervisor only watches for deaths, and the caller may route
// signals.
void hold_supervisor();
void release_supervisor();

// The rest is for the supervisor.

// Returns once the signal that announces the current work has been sent.
void await_wake_up();
// Takes a lock whose holder may be killed.
void lock_as_supervisor(os::Lock& lock);
// Asks the kernel to announce the death of the first process's parent. Changing credentials undoes it.
void watch_parent();
// Whether it is that parent, or the one before.
bool is_or_was_parent(pid_t pid);

}  // namespace nv::process
