/* A program without names, whose heap is logged. Its pages may stay open from one release to the next. */
#include <fcntl.h>

#include "../support/check.h"

enum {
  TABLE_PAGES = 128,
  TABLE_WORDS = TABLE_PAGES * 512,
  ROUNDS = 400,
  SCRATCH = 100000,
  IDLE_RELEASES = 8
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t* table;

/* About six lines of each page in a round: too few to fill the ledger, and too far apart to look dense. The
 * last rounds are lighter, so that pages close again and the end is noted. */
static void* scatter(void* seed) {
  unsigned state = (unsigned)(uintptr_t)seed;
  for (int round = 0; round < ROUNDS; round++) {
    pthread_mutex_lock(&lock);
    for (int i = 0; i < (round < ROUNDS / 2 ? 6 * TABLE_PAGES : 1); i++) {
      table[rand_r(&state) % TABLE_WORDS] += round + 1;
      __atomic_fetch_add(&table[rand_r(&state) % TABLE_WORDS], 1, __ATOMIC_RELAXED);
    }
    pthread_mutex_unlock(&lock);
  }
  return NULL;
}

static void fill_table(void) {
  table = calloc(TABLE_WORDS, sizeof *table);
  const pthread_t threads[] = {start_thread(scatter, 1), start_thread(scatter, 2)};
  for (size_t i = 0; i < 2; i++) join_thread(threads[i]);
}

/* Prints where the table is, copies it to "expected", and is killed. */
static void scatters_and_crashes(void) {
  fill_table();
  const int file = open("expected", O_WRONLY | O_CREAT, 0600);
  CHECK(write(file, table, TABLE_WORDS * sizeof *table) == TABLE_WORDS * sizeof *table);
  CHECK(dprintf(STDOUT_FILENO, "%lu", (uintptr_t)table) > 0);
  crash();
}

/* As a compressor does with its state, between the releases of a queue. */
static void* use_scratch(void* unused) {
  (void)unused;
  for (int round = 0; round < ROUNDS; round++) {
    volatile uint8_t* scratch = malloc(SCRATCH);
    for (int i = 0; i < SCRATCH; i += 8) scratch[i] = (uint8_t)(round | 1);
    free((void*)scratch);
    for (int i = 0; i < IDLE_RELEASES; i++) {
      pthread_mutex_lock(&lock);
      pthread_mutex_unlock(&lock);
    }
  }
  return NULL;
}

static void frees_scratch(void) {
  const pthread_t threads[] = {start_thread(use_scratch, 0), start_thread(use_scratch, 0)};
  for (size_t i = 0; i < 2; i++) join_thread(threads[i]);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(fill_table), CASE(scatters_and_crashes), CASE(frees_scratch)};
  return run_case(argc > 1 ? argv[1] : NULL, cases, sizeof cases / sizeof *cases);
}
