/* The data of random_program.c, and the history that it writes for the model to judge it by.
 *
 * The history lies in a MAP_SHARED file. Writing there is no release, so it commits nothing.
 */
#ifndef TESTS_MODEL_HISTORY_H
#define TESTS_MODEL_HISTORY_H

#include <stdint.h>

enum { THREADS = 3, CELLS = 8, CELL_BYTES = 1500, MOST_ACCESSES = 2048, MOST_PROMISES = 512 };
/* Above this size, only a block's first and last words are written. */
enum { LARGEST_FILLED = 100000 };

/* A block of `size` bytes, whose first `filled` were written from `seed`. */
struct block {
  uint64_t address, size, filled, seed;
  uint64_t name; /* 0 for none, else an index into block_names. */
};

/* Each is guarded by a lock of its own. */
struct cell {
  uint8_t bytes[CELL_BYTES];
  struct block block;
};

struct world {
  uint64_t steps[THREADS];   /* How many regions that write each thread has made. */
  uint64_t intents[THREADS]; /* The next step, written before its first lock. */
  struct cell cells[CELLS];
};

static const char* const block_names[] = {"", "short %d",
                                          "a name that is too long to lie in its own record, %d"};

static inline uint64_t word_of(uint64_t seed, uint64_t index) {
  return (seed + index) * 0x9e3779b97f4a7c15 | 1;
}

/* One thread's visit to a cell. Reads carry the number of the thread's next step. */
struct visit_record {
  uint64_t thread, step;
  uint64_t serial; /* Counts the thread's accesses. */
  uint64_t writes;
  uint64_t offset, length, seed;
  struct block block; /* Afterwards. */
};

/* The thread was told that all it had done and seen was durable, when the trace had this size. */
struct promise {
  uint64_t trace_size, step, serial;
};

struct history {
  uint64_t opened_at, created_at; /* Sizes of the trace, or 0. */
  struct world found;             /* What recovery gave this run. */
  struct {
    uint64_t count;
    struct visit_record accesses[MOST_ACCESSES]; /* In the order of the lock. */
  } cells[CELLS];
  struct {
    uint64_t count;
    struct promise promises[MOST_PROMISES];
  } threads[THREADS];
};

#endif
