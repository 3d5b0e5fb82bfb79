// The uncontended cases of a plain mutex, as glibc has them. Calling glibc for these would add an indirect
// branch, which on some CPUs costs as much as the lock.
#pragma once

#include <pthread.h>

#include <atomic>

#include "process/self.h"

namespace nv::preload {

inline bool is_plain(const pthread_mutex_t* mutex) {
  return process::awake && mutex->__data.__kind == PTHREAD_MUTEX_TIMED_NP;
}

// If these return false, glibc must do the job.
inline bool lock_plainly(pthread_mutex_t* mutex) {
  int expected = 0;
  if (!is_plain(mutex) ||
      !std::atomic_ref(mutex->__data.__lock).compare_exchange_strong(expected, 1, std::memory_order_acquire))
    return false;
  mutex->__data.__owner = process::self.thread->pid.load(std::memory_order_relaxed);
  ++mutex->__data.__nusers;
  return true;
}

inline bool unlock_plainly(pthread_mutex_t* mutex) {
  if (!is_plain(mutex)) return false;
  int expected = 1;
  mutex->__data.__owner = 0;
  --mutex->__data.__nusers;
  if (std::atomic_ref(mutex->__data.__lock).compare_exchange_strong(expected, 0, std::memory_order_release))
    return true;
  ++mutex->__data.__nusers;
  return false;
}

inline bool lock_plainly(const volatile void* /*other*/) { return false; }
inline bool unlock_plainly(const volatile void* /*other*/) { return false; }

}  // namespace nv::preload
