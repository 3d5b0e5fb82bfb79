// How a feature takes part in the program's calls that start threads, on the program's side of the gate.
#pragma once

#include <pthread.h>

#include "os/observers.h"
#include "os/range.h"
#include "os/state.h"

namespace nv::runtime {

using ThreadFunction = void* (*)(void*);

// These run outside any RuntimeScope. Those that return an int give 0, or the errno value for the call.
class ThreadCallObserver {
 public:
  // It may wrap the function that the thread starts with. `attributes` may be null.
  virtual int creating(const pthread_attr_t* attributes, ThreadFunction& function) = 0;
  // The call hands work to the C library's own threads, as aio_read() does. It is then asked about each
  // buffer of that work, and about work whose memory cannot be listed.
  virtual int delegating() = 0;
  virtual int check_buffer(ByteRange range, bool is_written) = 0;
  virtual int check_unlisted_work() = 0;
  // After either kind of call, even one that has failed.
  virtual void call_ended() = 0;

  // If the observer has moved the thread to another stack than the C library's: that stack, or an empty
  // range.
  virtual ByteRange stack_of(pthread_t thread) = 0;
  // If the calling thread is on such a stack: the top of what is free of the C library's, or 0.
  virtual Address top_of_first_stack() = 0;

 protected:
  ~ThreadCallObserver() = default;
};

NV_EXTERN os::Observers<ThreadCallObserver> thread_call_observers;

}  // namespace nv::runtime
