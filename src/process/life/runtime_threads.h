// The runtime's own threads in the first process: the supervisor, and at most one background thread.
#pragma once

#include "os/futex.h"
#include "os/state.h"
#include "process/gate/call.h"

namespace nv::process {

// It runs with every signal blocked. It can leave the kernel for a while, and come back as a new thread of
// whoever recalls it, on the same stack.
class RuntimeThread {
 public:
  void start(void (*run)());
  // 0 until it has been started.
  pid_t id() const { return id_; }

  // The thread must then be woken.
  void ask_to_leave() { leaving_ = true; }
  // On the thread itself, where it holds no lock. Returns whether it has been away.
  bool leave_if_asked();
  // Returns once the kernel no longer counts it.
  void await_absence();
  void recall();

 private:
  void clone(Address stack, void (*entry)(void*), void* argument);

  std::atomic<pid_t> id_{0};
  std::atomic<bool> leaving_{false};
  Address saved_stack_ = 0;
};

struct RuntimeThreads {
  RuntimeThread supervisor;
  RuntimeThread background;

  // The rest is for runtime_threads.cpp.
  Call credentials_call;
  os::FutexWord credentials_waiting{0};
  Address last_stack = 0;  // They leave one at a time.
};
NV_EXTERN RuntimeThreads runtime_threads;

// Has both make a call that changes credentials.
void repeat_on_runtime_threads(const Call& call);

// While one exists, the main thread is the only one in the first process. No other may be live. The runtime's
// threads come back with its namespaces, descriptors and directories.
class WithoutRuntimeThreads : os::Pinned {
 public:
  WithoutRuntimeThreads();
  ~WithoutRuntimeThreads();
};

}  // namespace nv::process
