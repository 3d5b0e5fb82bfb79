// Using CPU time.
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "check.h"
#include "threading.h"

static const long kMillisecond = 1000000;

static inline long nanoseconds_on(clockid_t clock) {
  struct timespec time;
  CHECK_OK(clock_gettime(clock, &time));
  return time.tv_sec * 1000 * kMillisecond + time.tv_nsec;
}

static inline void* burn_until_set(void* flag) {
  while (*(atomic_int*)flag == 0) continue;
  return NULL;
}

static inline void* burn_milliseconds(void* amount) {
  while (nanoseconds_on(CLOCK_THREAD_CPUTIME_ID) < (long)amount * kMillisecond) {
    for (volatile int i = 0; i < 20000; i++) continue;
  }
  return NULL;
}
