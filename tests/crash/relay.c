/* A crash workload of atomics and locks. A worker fills a parcel outside any region and swaps it for the one
 * in a hatch, volatile or persistent. That one, mostly another's, it shelves under a lock of its own. See
 * workload.h. */
#include "parcel.h"

enum { SHELVES = 8 };

static struct depot {
  struct parcel* _Atomic hatch;
  struct rack {
    uint64_t steps;
    struct shelf {
      struct parcel* parcel;
      uint64_t worker, step; /* The parcel's. */
    } shelves[SHELVES];
  } racks[WORKERS];
} * depot;

static struct parcel* _Atomic volatile_hatch;

static void find_or_create(void) { CHECK((depot = nvmalloc(sizeof *depot, "depot"))); }

static uint64_t steps_made(int worker) { return depot->racks[worker].steps; }

static void make_step(int worker, uint64_t step) {
  static pthread_mutex_t locks[WORKERS];
  const uint64_t dice = scramble(~step_seed(worker, step));
  /* A worker's last step uses the volatile hatch only to empty it, so that a clean exit leaks nothing. */
  const bool is_last = step == board->workers[worker].recovered + steps_wanted;
  struct parcel* parcel =
      is_last ? atomic_exchange(&volatile_hatch, NULL)
              : atomic_exchange(dice % 2 == 0 ? &volatile_hatch : &depot->hatch, make_parcel(worker, step));
  audit_parcel(parcel);
  if (dice / 2 % 4 == 0) sched_yield();

  struct rack* rack = &depot->racks[worker];
  struct shelf* shelf = &rack->shelves[step % SHELVES];
  CHECK(pthread_mutex_lock(&locks[worker]) == 0);
  nvfree(shelf->parcel);
  *shelf = parcel ? (struct shelf){parcel, parcel->worker, parcel->step} : (struct shelf){0};
  rack->steps++;
  CHECK(pthread_mutex_unlock(&locks[worker]) == 0);
}

static uint64_t audit_and_count_blocks(void) {
  uint64_t blocks = 1 + audit_parcel(depot->hatch);
  for (int w = 0; w < WORKERS; w++) {
    for (int i = 0; i < SHELVES; i++) {
      const struct shelf* shelf = &depot->racks[w].shelves[i];
      if (!shelf->parcel) continue;
      blocks += audit_parcel(shelf->parcel);
      CHECK(shelf->parcel != depot->hatch);
      CHECK(shelf->parcel->worker == shelf->worker && shelf->parcel->step == shelf->step);
      /* Its maker had ended every step before. */
      CHECK(shelf->step <= steps_made(shelf->worker) + 1);
    }
  }
  return blocks;
}

int main(int argc, char** argv) {
  /* One in each worker's hands, and one in the volatile hatch. */
  traits.most_leaked = WORKERS + 1;
  return run_workload(argc, argv);
}
