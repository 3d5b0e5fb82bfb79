/* A pool whose workers fill an array for a master that holds a lock. Only volatile atomics pass between them.
 * A bystander commits all the while, so that the log has every chance to hold a part of the array. */
#ifndef TESTS_MODEL_POOL_H
#define TESTS_MODEL_POOL_H

#include <time.h>

#include "actor.h"

enum { MASTER = 0, POOL_WORKERS = 2, BYSTANDER = 3 };

static struct {
  enum stores stores;
  bool workers_lock;
  uint64_t region;
  struct past past;
  uint64_t shares[1 + POOL_WORKERS]; /* The deeds that wrote them last. */
  atomic_ulong ordered, filled;      /* Rounds, and shares. */
  atomic_bool is_closed;
} pool;

static inline double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

static inline void fill_share(struct actor* self) {
  const uint64_t count = pool.stores == SMALL_STORES ? 11 : ARRAY_WORDS / POOL_WORKERS;
  learn(self, &pool.past);
  dawdle(self);
  if (pool.workers_lock) CHECK(pthread_mutex_lock(&self->lock) == 0);
  self->region = pool.region;
  overwrite(self, &pool.shares[self->index], world->array + (self->index - 1) * count, count, pool.stores);
  self->region = 0;
  if (pool.workers_lock) CHECK(pthread_mutex_unlock(&self->lock) == 0);
}

static inline void serve_pool(struct actor* self) {
  for (uint64_t round = 1; round <= rounds; round++) {
    while (pool.ordered < round) nap();
    fill_share(self);
    pool.filled++;
  }
  while (!pool.is_closed) nap();
}

static inline void order_by_atomics(void) {
  const uint64_t round = ++pool.ordered;
  while (pool.filled < round * POOL_WORKERS) nap();
}

/* In half of the rounds it writes nothing before the workers do, and in half nothing after. */
static inline void lead_pool(struct actor* self, void (*have_filled)(void)) {
  /* A thread that waits for durability passes over a region that has not written, after half a second. */
  const double patience = 0.4;
  for (uint64_t round = 0; round < rounds; round++) {
    const double start = seconds();
    const bool writes_first = below(self, 2) == 0;
    begin_region(self);
    if (writes_first) write_note(self, 0);
    pool.region = self->region;
    pool.past = self->past;
    have_filled();
    for (int worker = 1; worker <= POOL_WORKERS; worker++) learn(self, &actors[worker].past);
    dawdle(self);
    if (below(self, 2) == 0) write_note(self, 1);
    end_region(self);
    chronicle->may_be_split[pool.region] = !writes_first && seconds() - start > patience;
    sync_at_times(self);
  }
  pool.is_closed = true;
}

static inline void stand_by(struct actor* self, const atomic_bool* is_over) {
  for (uint64_t made = 0; made < 8 * rounds && !*is_over; made++) {
    begin_region(self);
    write_note(self, 0);
    end_region(self);
    if (below(self, 4) == 0) sync_at_times(self);
    nap();
  }
}

#endif
