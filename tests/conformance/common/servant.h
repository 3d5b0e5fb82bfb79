// A thread that exists before the case does something, sleeps through that, and then runs what it is given.
#pragma once

#include <semaphore.h>

#include "check.h"
#include "threading.h"

static sem_t errand_given, errand_done;
static ThreadBody* errand;

static inline void* serve_errands(void* unused) {
  for (;;) {
    CHECK_OK(sem_post(&errand_done));
    CHECK_OK(sem_wait(&errand_given));
    errand(NULL);
  }
  return unused;
}

static inline void start_servant(void) {
  CHECK_OK(sem_init(&errand_given, 0, 0) | sem_init(&errand_done, 0, 0));
  start_thread(serve_errands, NULL);
  CHECK_OK(sem_wait(&errand_done));
}

static inline void run_in_servant(ThreadBody* body) {
  errand = body;
  CHECK_OK(sem_post(&errand_given));
  CHECK_OK(sem_wait(&errand_done));
}

// In the caller, in an old thread and in a new one.
static inline void run_everywhere(ThreadBody* body) {
  body(NULL);
  run_in_servant(body);
  run_in_thread(body, NULL);
}
