/* A crash workload of aborts, by workers that share lines and pages but no byte and no lock. See workload.h.
 *
 * An abort that took back a neighbour's byte, or a commit that took one along, would show in that neighbour's
 * audit. Nobody depends on anybody, so a kill may lose no step that has ended. */
#include "workload.h"

enum { ROWS = 24, PLOT_BYTES = 1100 };

static struct street {
  uint64_t steps[WORKERS];
  uint8_t rows[ROWS][WORKERS];        /* For single bytes, between those of the others. */
  uint8_t plots[WORKERS][PLOT_BYTES]; /* For dense writes, which begin and end inside a word. */
} * street;

static void find_or_create(void) { CHECK((street = nvmalloc(sizeof *street, "street"))); }

static uint64_t steps_made(int worker) { return street->steps[worker]; }

static uint8_t colour_of(int worker, uint64_t step) { return step == 0 ? 0 : step_seed(worker, step) | 1; }

static void paint(int worker, uint8_t colour) {
  for (int row = 0; row < ROWS; row++) *(volatile uint8_t*)&street->rows[row][worker] = colour;
  memset(street->plots[worker], colour, PLOT_BYTES);
}

static void expect_colour(int worker, uint8_t colour) {
  for (int row = 0; row < ROWS; row++) CHECK(street->rows[row][worker] == colour);
  CHECK(street->plots[worker][0] == colour);
  CHECK(memcmp(street->plots[worker], street->plots[worker] + 1, PLOT_BYTES - 1) == 0);
}

/* The colours of steps are odd. */
static void paint_and_abort(int worker, uint64_t dice) {
  nvbegin();
  paint(worker, 2);
  if (dice % 4 == 0) sched_yield();
  expect_colour(worker, 2);
  nvabort();
}

static void make_step(int worker, uint64_t step) {
  static pthread_mutex_t locks[WORKERS];
  const uint64_t dice = scramble(~step_seed(worker, step));
  if (dice % 3 == 0) paint_and_abort(worker, dice >> 8);
  CHECK(pthread_mutex_lock(&locks[worker]) == 0);
  expect_colour(worker, colour_of(worker, step - 1));
  paint(worker, colour_of(worker, step));
  if (dice % 3 == 1) paint_and_abort(worker, dice >> 8);
  street->steps[worker]++;
  CHECK(pthread_mutex_unlock(&locks[worker]) == 0);
}

static uint64_t audit_and_count_blocks(void) {
  for (int w = 0; w < WORKERS; w++) expect_colour(w, colour_of(w, steps_made(w)));
  return 1;
}

int main(int argc, char** argv) {
  traits.is_independent = true;
  return run_workload(argc, argv);
}
