// Runs a thread that locks and shares a local variable on a stack that the program supplies.
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "check.h"
#include "threading.h"

enum { kStackSize = 256 * 1024 };
static pthread_mutex_t user_stack_mutex = PTHREAD_MUTEX_INITIALIZER;

static inline void* increment(void* value) {
  CHECK_OK(pthread_mutex_lock(&user_stack_mutex));
  ++*(int*)value;
  CHECK_OK(pthread_mutex_unlock(&user_stack_mutex));
  return NULL;
}

static inline void* use_stack(void* stack) {
  int local = 0;
  CHECK((uintptr_t)&local - (uintptr_t)stack < kStackSize);
  increment(&local);
  run_in_thread(increment, &local);
  CHECK_EQ(local, 2);
  return stack;
}

static inline void run_on_stack(void* stack) {
  pthread_attr_t attributes;
  CHECK_OK(pthread_attr_init(&attributes));
  CHECK_OK(pthread_attr_setstack(&attributes, stack, kStackSize));
  pthread_t thread;
  CHECK_OK(pthread_create(&thread, &attributes, use_stack, stack));
  CHECK(join_thread(thread) == stack);
}
