/* A crash workload of locks and atomics: each worker, under a lock of its own, takes a ticket from a counter
 * that they all share. See workload.h. */
#include "workload.h"

enum { STUBS = 64, STUB_WORDS = 16 };

static struct office {
  _Atomic uint64_t issued;
  _Atomic uint64_t takings;
  struct clerk {
    uint64_t steps;
    uint64_t digest;                   /* Of its tickets, in any order. */
    uint64_t stubs[STUBS][STUB_WORDS]; /* These fill the log fast enough to be truncated. */
  } clerks[WORKERS];
} * office;

static void find_or_create(void) { CHECK((office = nvmalloc(sizeof *office, "office"))); }

static uint64_t steps_made(int worker) { return office->clerks[worker].steps; }

static void make_step(int worker, uint64_t step) {
  static pthread_mutex_t locks[WORKERS];
  struct clerk* clerk = &office->clerks[worker];
  const uint64_t seed = step_seed(worker, step);
  CHECK(pthread_mutex_lock(&locks[worker]) == 0);
  clerk->digest += scramble(office->issued++);
  if (seed % 8 == 0) sched_yield();
  for (int i = 0; i < STUB_WORDS; i++) clerk->stubs[step % STUBS][i] = scramble(seed + i);
  office->takings += seed;
  clerk->steps++;
  CHECK(pthread_mutex_unlock(&locks[worker]) == 0);
}

/* The steps that survive must hold the first tickets, each once, and no other may have been counted. */
static uint64_t audit_and_count_blocks(void) {
  uint64_t issued = 0, takings = 0, digest = 0;
  for (int w = 0; w < WORKERS; w++) {
    const struct clerk* clerk = &office->clerks[w];
    digest -= clerk->digest;
    for (uint64_t step = 1; step <= clerk->steps; step++) {
      digest += scramble(issued++);
      takings += step_seed(w, step);
      for (int i = 0; i < STUB_WORDS && clerk->steps - step < STUBS; i++)
        CHECK(clerk->stubs[step % STUBS][i] == scramble(step_seed(w, step) + i));
    }
  }
  CHECK(office->issued == issued);
  CHECK(office->takings == takings);
  CHECK(digest == 0);
  return 1;
}

int main(int argc, char** argv) { return run_workload(argc, argv); }
