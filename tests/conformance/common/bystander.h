// A thread that keeps locking, allocating and writing while a case does something drastic in another.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "check.h"
#include "heap.h"
#include "threading.h"

static pthread_t bystander;
static pthread_mutex_t bystander_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int bystander_rounds;
static atomic_int bystander_must_stop;

static inline void* bystand(void* unused) {
  long* count = allocate(sizeof *count);
  while (!bystander_must_stop) {
    CHECK_OK(pthread_mutex_lock(&bystander_lock));
    free(allocate(100));
    ++*count;
    CHECK_OK(pthread_mutex_unlock(&bystander_lock));
    CHECK_EQ(++bystander_rounds, *count);
  }
  free(count);
  return unused;
}

static inline void await_bystander_progress(void) {
  for (int seen = bystander_rounds; bystander_rounds == seen;) sched_yield();
}

static inline void start_bystander(void) {
  bystander = start_thread(bystand, NULL);
  await_bystander_progress();
}

// Also proves that it was still running.
static inline void stop_bystander(void) {
  await_bystander_progress();
  bystander_must_stop = 1;
  join_thread(bystander);
}
