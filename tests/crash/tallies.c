/* A crash workload of short regions with one lock each, which on persistent memory commit in lanes. Workers
 * overwrite each other's words, so the log must be replayed in the right order. See workload.h. */
#include "workload.h"

enum { TALLIES = 3, MARKS = 1024, STAMP_BYTES = 100 };

static struct tally {
  uint64_t total;
  uint64_t shares[WORKERS];
  uint8_t marks[MARKS]; /* Each step sets the next, and clears the one before. */
} * tallies;

static struct clerk {
  uint64_t steps;
  uint8_t stamp[STAMP_BYTES];
} * clerks;

static pthread_mutex_t locks[TALLIES] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                         PTHREAD_MUTEX_INITIALIZER};

static void find_or_create(void) {
  if (!(tallies = nvlookup("tallies"))) CHECK((tallies = nvmalloc(TALLIES * sizeof *tallies, "tallies")));
  if (!(clerks = nvlookup("clerks"))) CHECK((clerks = nvmalloc(WORKERS * sizeof *clerks, "clerks")));
}

static uint64_t steps_made(int worker) { return clerks[worker].steps; }

static void add_to(struct tally* tally, int worker) {
  tally->marks[tally->total++ % MARKS] = 0;
  tally->marks[tally->total % MARKS] = 1;
  tally->shares[worker]++;
}

static void make_step(int worker, uint64_t step) {
  const uint64_t seed = step_seed(worker, step);
  CHECK(pthread_mutex_lock(&locks[seed % TALLIES]) == 0);
  add_to(&tallies[seed % TALLIES], worker);
  clerks[worker].steps++;
  fill_pattern(clerks[worker].stamp, STAMP_BYTES, seed);
  CHECK(pthread_mutex_unlock(&locks[seed % TALLIES]) == 0);
}

static uint64_t audit_and_count_blocks(void) {
  struct tally expected[TALLIES] = {0};
  for (int w = 0; w < WORKERS; w++) {
    CHECK(steps_made(w) == 0 || has_pattern(clerks[w].stamp, STAMP_BYTES, step_seed(w, steps_made(w))));
    for (uint64_t step = 1; step <= steps_made(w); step++) add_to(&expected[step_seed(w, step) % TALLIES], w);
  }
  CHECK(memcmp(tallies, expected, sizeof expected) == 0);
  return 2;
}

int main(int argc, char** argv) {
  traits.is_independent = true;
  return run_workload(argc, argv);
}
