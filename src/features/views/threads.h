// Starting threads in views, on private stacks.
//
// The C library reaches into every thread's control block and TLS, which lie at the top of the stack that it
// made. So that stack stays shared, and the program's function runs on a second one in the view's domain.
#pragma once

#include <pthread.h>

#include "features/views/views.h"
#include "process/self.h"

namespace nv::views {

using ThreadFunction = void* (*)(void*);

// Lasts for one call that starts a thread. Needs no scope.
class Launch {
 public:
  static constexpr long kAsUsual = -1;

  // `view` may be kAsUsual, and `attributes` null.
  Launch(long view, const pthread_attr_t* attributes, ThreadFunction function);
  ~Launch();
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;

  // 0, or the errno value that the call must fail with.
  int error() const { return error_; }
  // What to start the thread with, in place of the program's function.
  ThreadFunction function() const { return function_; }

 private:
  int error_ = 0;
  ThreadFunction function_;
};

// Lasts for one call that hands work to the C library's own threads. Those serve every view, so they run in
// view 0, and the caller's rights are checked here. Needs no scope.
class Errand {
 public:
  Errand();
  ~Errand();
  Errand(const Errand&) = delete;
  Errand& operator=(const Errand&) = delete;

  // `event` may be null.
  void add_event(const sigevent* event);
  void add_buffer(ByteRange range, bool is_written);
  // For work whose memory cannot be listed.
  void add_unknown();
  // 0, or the errno value that the call must fail with.
  int error() const { return error_; }

 private:
  int error_;
};

// Empty if the thread runs on the C library's own.
ByteRange private_stack_of(pthread_t thread);

// The unused part of the calling thread's shared stack, if it is running on its private one, or else 0.
Address shared_stack_top();

// The rest is this folder's part in process::Guard.
void assign_view(process::ThreadIndex child);
void unassign_view(process::ThreadIndex child);
void begin_in_view(bool reused);
void end_in_view();
// In a forked child.
void become_only_thread();

}  // namespace nv::views
