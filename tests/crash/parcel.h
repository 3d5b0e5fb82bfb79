/* A block that a worker allocates and fills outside any region, and that shows whether it is whole. */
#ifndef TESTS_CRASH_PARCEL_H
#define TESTS_CRASH_PARCEL_H

#include "workload.h"

struct parcel {
  uint64_t worker, step;
  uint64_t words[];
};

/* Mostly small size classes, and a few blocks that span pages. */
static inline uint64_t parcel_words(uint64_t seed) { return seed % 16 == 0 ? 700 : seed % 50; }

static inline struct parcel* make_parcel(int worker, uint64_t step) {
  const uint64_t seed = step_seed(worker, step);
  struct parcel* parcel = nvmalloc(sizeof *parcel + parcel_words(seed) * sizeof *parcel->words, NULL);
  CHECK(parcel);
  parcel->worker = worker;
  parcel->step = step;
  for (uint64_t i = 0; i < parcel_words(seed); i++) parcel->words[i] = scramble(seed + i);
  return parcel;
}

/* Returns how many blocks that is. */
static inline uint64_t audit_parcel(const struct parcel* parcel) {
  if (!parcel) return 0;
  CHECK(parcel->worker < WORKERS && parcel->step != 0);
  const uint64_t seed = step_seed(parcel->worker, parcel->step);
  for (uint64_t i = 0; i < parcel_words(seed); i++) CHECK(parcel->words[i] == scramble(seed + i));
  return 1;
}

#endif
