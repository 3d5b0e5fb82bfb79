/* The history of a program whose threads hand data over by atomics, as well as by locks.
 *
 * A deed is one write to persistent memory, of values that no other deed writes there. So a recovered store
 * shows which deeds it has kept, and the history says which others those need. Deeds and regions are numbered
 * from 1, and 0 stands for none. The history lies in a MAP_SHARED file, so writing it commits nothing.
 */
#ifndef TESTS_MODEL_DEEDS_H
#define TESTS_MODEL_DEEDS_H

#include <stdint.h>

enum { ACTORS = 4, MOST_DEEDS = 2048, MOST_DEED_WORDS = 2500 };

/* The last deed of each thread that happened before some moment. */
struct past {
  uint64_t deeds[ACTORS];
};

struct deed {
  uint64_t actor;
  uint64_t address, words, value; /* See deed_word(). */
  /* The one word only ever grows, and each writer has read it. So a larger value proves this deed too. */
  uint64_t raises;
  uint64_t region; /* The deeds with which it stands or falls. */
  struct past needs;

  uint64_t block;       /* The block that it allocated, which ends with its words. */
  uint64_t names;       /* It has no words, but gave the block of that deed the name DEED_NAME. */
  uint64_t within;      /* The deed that allocated the block that this one wrote to. */
  uint64_t replaced_by; /* Once that deed is made, this one's words and block need not be there. */
  uint64_t freed_by;    /* Once that deed is made, the block must not be. */
};

#define DEED_NAME "deed %lu"

static inline uint64_t deed_word(uint64_t value, uint64_t index) {
  return index == 0 ? value : (value * MOST_DEED_WORDS + index) * 0x9e3779b97f4a7c15;
}

/* A thread was told that its past was durable, when the trace had this size. */
struct acknowledgement {
  uint64_t trace_size;
  struct past past;
};

struct chronicle {
  uint64_t created_at; /* The trace's size once the world was durable. */
  uint64_t last_deed, last_region, acknowledgement_count;
  struct deed deeds[MOST_DEEDS];
  uint8_t may_be_split[MOST_DEEDS]; /* By region. */
  struct acknowledgement acknowledgements[MOST_DEEDS];
  uint64_t staging[ACTORS][MOST_DEED_WORDS]; /* For a deed that copies its words, or reads them from here. */
};

#endif
