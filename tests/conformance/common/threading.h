// Starting threads, and waiting for them without guessing how long they take.
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

// Enough calls for a runtime to treat a system-call site as hot.
enum { kHotCalls = 500 };

typedef void* ThreadBody(void*);

static inline pthread_t start_thread(ThreadBody* body, void* argument) {
  pthread_t thread;
  CHECK_OK(pthread_create(&thread, NULL, body, argument));
  return thread;
}

static inline void* join_thread(pthread_t thread) {
  void* result;
  CHECK_OK(pthread_join(thread, &result));
  return result;
}

static inline void* run_in_thread(ThreadBody* body, void* argument) {
  return join_thread(start_thread(body, argument));
}

// Runs `count` threads at once. Each gets its index as its argument.
static inline void run_in_threads(long count, ThreadBody* body) {
  pthread_t threads[count];
  for (long i = 0; i < count; i++) threads[i] = start_thread(body, (void*)i);
  for (long i = 0; i < count; i++) join_thread(threads[i]);
}

static inline void* sleep_forever(void* unused) {
  for (;;) pause();
  return unused;
}

static inline void await_value(atomic_int* variable, int value) {
  while (*variable != value) sched_yield();
}

// The kernel's letter for what a thread is doing: R runs, S sleeps, T is stopped.
static inline char state_of(pid_t tid) {
  char text[512];
  snprintf(text, sizeof text, "/proc/%d/stat", tid);
  int fd = open(text, O_RDONLY);
  CHECK(fd >= 0);
  ssize_t length = read(fd, text, sizeof text - 1);
  CHECK(length > 0);
  CHECK_OK(close(fd));
  text[length] = '\0';
  return strrchr(text, ')')[2];
}

// Waits until a thread has stored its id in `tid` and gone to sleep in the kernel.
static inline void await_sleep(atomic_int* tid) {
  while (*tid == 0 || state_of(*tid) != 'S') sched_yield();
}

static inline struct timespec from_now(clockid_t clock, long milliseconds) {
  struct timespec time;
  CHECK_OK(clock_gettime(clock, &time));
  long nanoseconds = time.tv_nsec + milliseconds * 1000000;
  return (struct timespec){time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}
