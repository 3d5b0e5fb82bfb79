// Data for a lock to guard: two counters on different pages, which agree whenever the lock is free.
#pragma once

#include <sched.h>

#include "check.h"

enum { kTallyThreads = 4, kTallyRounds = 1000, kTallyTotal = kTallyThreads * kTallyRounds };

struct tally {
  volatile long first;
  char gap[8192];
  volatile long second;
};

static inline long tally_read(const struct tally* tally) {
  CHECK_EQ(tally->first, tally->second);
  return tally->first;
}

static inline void tally_add(struct tally* tally) {
  long next = tally_read(tally) + 1;
  tally->first = next;
  // Now and then, let the others find the lock taken.
  if (next % 512 == 0) sched_yield();
  tally->second = next;
}
