/* What one run of a crash workload tells the test that kills it.
 *
 * The board lies in a MAP_SHARED file. Writing there is neither a release nor a system call, so reporting
 * creates no dependence and commits nothing. Each worker numbers its steps from 1 over all runs on a store,
 * and each step has one region, if the workload takes locks at all.
 */
#ifndef TESTS_CRASH_BOARD_H
#define TESTS_CRASH_BOARD_H

#include <stdint.h>

enum { WORKERS = 4 };
enum { STAGE_STARTING, STAGE_OPENING, STAGE_OPEN, STAGE_WORKING };

struct worker_report {
  uint64_t recovered;    /* The last step that the store held when this run began. */
  uint64_t begun;        /* Raised before a step's first lock. */
  uint64_t ended;        /* Raised after its last unlock. */
  uint64_t acknowledged; /* The last step that an nvsync() of this worker covered. */
  uint64_t settled;      /* The last step that had ended at an instant when no region at all was open. */
};

/* What sets a workload apart. All are zero for one that writes only under locks that its workers share. */
struct traits {
  uint64_t is_independent; /* No step depends on another worker's. */
  uint64_t is_lock_free;   /* It has no regions, so a step's end promises nothing. */
  uint64_t most_leaked;    /* The blocks that its workers can have outside regions, and not yet linked. */
};

struct board {
  struct traits traits;
  uint64_t stage;
  uint64_t opening_ns; /* How long nvopen() took. */
  uint64_t crashed;    /* What nvcrashed() said. */
  uint64_t blocks;     /* How many blocks were reachable when this run began. */
  struct worker_report workers[WORKERS];
};

static inline uint64_t board_read(const uint64_t* field) { return __atomic_load_n(field, __ATOMIC_SEQ_CST); }

/* NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes through it */
static inline void board_write(uint64_t* field, uint64_t value) {
  __atomic_store_n(field, value, __ATOMIC_SEQ_CST);
}

#endif
