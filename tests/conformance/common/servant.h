// A thread that exists before the case does something, sleeps through that, and then runs what it is given.
#pragma once

#include <semaphore.h>

#include "check.h"
#include "threading.h"

static sem_t task_given, task_done;
static ThreadBody* task;

static inline void* serve_tasks(void* unused) {
  for (;;) {
    CHECK_OK(sem_post(&task_done));
    CHECK_OK(sem_wait(&task_given));
    task(NULL);
  }
  return unused;
}

static inline void start_servant(void) {
  CHECK_OK(sem_init(&task_given, 0, 0) | sem_init(&task_done, 0, 0));
  start_thread(serve_tasks, NULL);
  CHECK_OK(sem_wait(&task_done));
}

static inline void run_in_servant(ThreadBody* body) {
  task = body;
  CHECK_OK(sem_post(&task_given));
  CHECK_OK(sem_wait(&task_done));
}

// In the caller, in an old thread and in a new one.
static inline void run_everywhere(ThreadBody* body) {
  body(NULL);
  run_in_servant(body);
  run_in_thread(body, NULL);
}
