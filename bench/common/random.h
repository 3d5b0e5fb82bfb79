/* Seeded random numbers (SplitMix64), so that inputs do not depend on the C library. */
#pragma once

#include <stdint.h>

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

struct random {
  uint64_t state;
};

static inline uint64_t scramble(uint64_t bits) {
  bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
  bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
  return bits ^ bits >> 31;
}

static inline struct random seeded(uint64_t seed) { return (struct random){scramble(seed)}; }

static inline uint64_t random_bits(struct random* random) { return scramble(random->state += GOLDEN_RATIO); }

static inline uint32_t random_below(struct random* random, uint32_t limit) {
  return (random_bits(random) >> 32) * limit >> 32;
}

/* Never 0 or 1, so its logarithm is finite. */
static inline double random_unit(struct random* random) {
  return ((random_bits(random) >> 12) + 0.5) * 0x1p-52;
}

static inline double random_between(struct random* random, double low, double high) {
  return low + (high - low) * random_unit(random);
}

/* Below 2^bits, with each power of two equally likely: a stepped form of Zipf's law. */
static inline uint32_t random_rank(struct random* random, int bits) {
  uint32_t base = 1U << random_below(random, bits);
  return base + random_below(random, base);
}

/* Mixing a counter gives numbers that do not depend on the schedule. */
static inline uint64_t mix(uint64_t counter) { return scramble(counter + GOLDEN_RATIO); }

/* In [0, limit), without a division, which would show in the shortest operations. */
static inline uint64_t below(uint64_t random, uint64_t limit) {
  return (uint64_t)(((unsigned __int128)random * limit) >> 64);
}

/* In [0, 1). */
static inline double fraction(uint64_t random) { return (double)(random >> 11) * 0x1p-53; }
