/* A barrier of the kind that PARSEC puts in place of pthread_barrier_t: a mutex and a condition variable,
 * with a bounded spin on a flag before each sleep. Threads all arrive and then all leave, so a wait locks at
 * least once, and usually twice. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { BARRIER_SPINS = 35000 };

struct spin_barrier {
  pthread_mutex_t lock;
  pthread_cond_t turned;
  int threads, inside;
  atomic_bool leaving; /* Changes only under the lock. A spinner takes it as a hint, so needs no ordering. */
};

static inline void spin_barrier_init(struct spin_barrier* barrier, int threads) {
  *barrier = (struct spin_barrier){.threads = threads};
  pthread_mutex_init(&barrier->lock, NULL);
  pthread_cond_init(&barrier->turned, NULL);
}

static inline void spin_barrier_destroy(struct spin_barrier* barrier) {
  pthread_mutex_destroy(&barrier->lock);
  pthread_cond_destroy(&barrier->turned);
}

static inline bool barrier_is_leaving(struct spin_barrier* barrier) {
  return atomic_load_explicit(&barrier->leaving, memory_order_relaxed);
}

static inline void barrier_await(struct spin_barrier* barrier, bool leaving) {
  if (barrier_is_leaving(barrier) == leaving) return;
  pthread_mutex_unlock(&barrier->lock);
  int spins = 0;
  while (spins < BARRIER_SPINS && barrier_is_leaving(barrier) != leaving) spins++;

  /* The thread that turned the flag still holds the lock, and sleeping on that would waste the spin. */
  bool locked = false;
  while (!locked && spins++ < BARRIER_SPINS) locked = pthread_mutex_trylock(&barrier->lock) == 0;
  if (!locked) pthread_mutex_lock(&barrier->lock);
  while (barrier_is_leaving(barrier) != leaving) pthread_cond_wait(&barrier->turned, &barrier->lock);
}

static inline void barrier_turn(struct spin_barrier* barrier, bool leaving) {
  atomic_store_explicit(&barrier->leaving, leaving, memory_order_relaxed);
  pthread_cond_broadcast(&barrier->turned);
}

static inline void spin_barrier_wait(struct spin_barrier* barrier) {
  pthread_mutex_lock(&barrier->lock);
  barrier_await(barrier, false);
  if (++barrier->inside == barrier->threads) barrier_turn(barrier, true);
  barrier_await(barrier, true);
  if (--barrier->inside == 0) barrier_turn(barrier, false);
  pthread_mutex_unlock(&barrier->lock);
}
