/* A thread that publishes a write, and keeps its region open while it does something else. */
#ifndef TESTS_REGIONS_HOLDER_H
#define TESTS_REGIONS_HOLDER_H

#include <nvthreads.h>
#include <stdatomic.h>

#include "../support/check.h"

struct pair {
  long held, finished;
};

static struct pair* pair;
static pthread_mutex_t outer_lock, inner_lock;
static atomic_bool has_published, is_ending;
static void (*meanwhile)(void);

/* Atomics and naps, because a lock or another system call would be a dependence of its own. */
static inline void await_flag(atomic_bool* flag) {
  while (!*flag) usleep(500);
}

static inline void open_pair(void) { CHECK((pair = nvmalloc(sizeof *pair, "pair")) && nvsync() == 0); }

static inline void show_pair(void) {
  open_pair();
  printf("%ld %ld %s\n", pair->held, pair->finished, nvcrashed() ? "crashed" : "clean");
}

static inline void* hold_region(void* unused) {
  pthread_mutex_lock(&outer_lock);
  pthread_mutex_lock(&inner_lock);
  pair->held = 1;
  pthread_mutex_unlock(&inner_lock);
  has_published = true;
  meanwhile();
  is_ending = true;
  pthread_mutex_unlock(&outer_lock);
  return unused;
}

static inline void start_holder(void (*work)(void)) {
  meanwhile = work;
  start_thread(hold_region, 0);
  await_flag(&has_published);
}

/* A region that depends on the holder's. */
static inline void copy_held(void) {
  pthread_mutex_lock(&inner_lock);
  pair->finished = pair->held;
  pthread_mutex_unlock(&inner_lock);
}

#endif
