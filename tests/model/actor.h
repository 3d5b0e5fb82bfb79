/* What the programs that write a chronicle share: making deeds, and recording them. See deeds.h.
 *
 *   PROGRAM HISTORY TRACE SEED ROUNDS exit|crash SCENARIO
 *
 * Nothing here is a release unless it says so, so that only the scenario decides what commits.
 */
#ifndef TESTS_MODEL_ACTOR_H
#define TESTS_MODEL_ACTOR_H

#include <fcntl.h>
#include <nvthreads.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "../support/check.h"
#include "deeds.h"

enum { NOTES = 2, NOTE_WORDS = 40, ARRAY_WORDS = 1700, TICKETS = 2, MAILBOXES = 4, LINKS = 3 };

/* No part starts on a line or a page, so threads share both. */
static struct world {
  uint64_t notes[ACTORS][NOTES][NOTE_WORDS];
  uint64_t tickets[TICKETS];
  uint64_t tally;
  uint64_t mailboxes[MAILBOXES];
  uint64_t links[ACTORS][LINKS];
  uint64_t top;
  uint64_t array[ARRAY_WORDS];
} * world;

struct actor {
  uint64_t index, random;
  uint64_t region; /* That of its next deed. */
  struct past past;
  uint64_t notes[NOTES]; /* The deeds that wrote them last. */
  pthread_mutex_t lock;  /* No other thread takes it. */
};

enum stores { SMALL_STORES, DENSE_STORES, ANY_STORES };

static struct chronicle* chronicle;
static int chronicle_file;
static const char* trace;
static uint64_t rounds;
static bool syncs_at_unlock;
static struct actor actors[ACTORS];

static inline uint64_t below(struct actor* self, uint64_t limit) { return scramble(self->random++) % limit; }

static inline void nap(void) { usleep(30); }

/* Lets the other threads commit, while this one is half way. */
static inline void dawdle(struct actor* self) {
  if (below(self, 3) == 0) usleep(below(self, 400));
}

static inline uint64_t trace_size(void) {
  struct stat status;
  CHECK(stat(trace, &status) == 0);
  return status.st_size;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes through it */
static inline uint64_t take_number(uint64_t* last) {
  const uint64_t number = __atomic_add_fetch(last, 1, __ATOMIC_SEQ_CST);
  CHECK(number < MOST_DEEDS);
  return number;
}

static inline void learn(struct actor* self, const struct past* past) {
  for (int i = 0; i < ACTORS; i++) {
    if (past->deeds[i] > self->past.deeds[i]) self->past.deeds[i] = past->deeds[i];
  }
}

static inline void acknowledge(const struct actor* self) {
  chronicle->acknowledgements[take_number(&chronicle->acknowledgement_count) - 1] =
      (struct acknowledgement){trace_size(), self->past};
}

/* A release. */
static inline void sync_now(const struct actor* self) {
  if (nvsync() == 0)
    acknowledge(self);
  else
    CHECK(errno == EBUSY);
}

static inline void sync_at_times(struct actor* self) {
  if (below(self, 5) == 0) sync_now(self);
}

static inline void begin_region(struct actor* self) {
  CHECK(pthread_mutex_lock(&self->lock) == 0);
  self->region = take_number(&chronicle->last_region);
}

/* A release. */
static inline void end_region(struct actor* self) {
  const bool wrote = chronicle->deeds[self->past.deeds[self->index]].region == self->region;
  CHECK(pthread_mutex_unlock(&self->lock) == 0);
  self->region = 0;
  if (syncs_at_unlock && wrote) acknowledge(self);
}

static inline uint64_t record(struct actor* self, struct deed deed) {
  const uint64_t number = take_number(&chronicle->last_deed);
  deed.actor = self->index;
  deed.region = self->region;
  deed.needs = self->past;
  chronicle->deeds[number] = deed;
  self->past.deeds[self->index] = number;
  return number;
}

static inline uint64_t record_raise(struct actor* self, const uint64_t* word, uint64_t value) {
  return record(self, (struct deed){.address = (uintptr_t)word, .words = 1, .value = value, .raises = true});
}

/* The first word will hold the deed's number. */
static inline uint64_t record_fill(struct actor* self, const uint64_t* words, uint64_t count) {
  const uint64_t number = record(self, (struct deed){.address = (uintptr_t)words, .words = count});
  chronicle->deeds[number].value = ~number;
  return number;
}

/* These two loops must stay different instructions, since the library judges each by its own stores. */
__attribute__((noinline, unused)) static void store_few(const struct deed* deed, uint64_t begin,
                                                        uint64_t end) {
  volatile uint64_t* words = (uint64_t*)deed->address;
  for (uint64_t i = end; i > begin; i--) words[i - 1] = deed_word(deed->value, i - 1);
}

__attribute__((noinline, unused)) static void store_many(const struct deed* deed, uint64_t begin,
                                                         uint64_t end) {
  volatile uint64_t* words = (uint64_t*)deed->address;
  for (uint64_t i = begin; i < end; i++) words[i] = deed_word(deed->value, i);
}

static inline void write_part(struct actor* self, const struct deed* deed, uint64_t begin, uint64_t end,
                              enum stores stores) {
  enum { BY_LOOP, BY_MEMCPY, BY_READING, BY_NVWRITE };
  const uint64_t way = stores == SMALL_STORES ? BY_LOOP : below(self, stores == DENSE_STORES ? 3 : 4);
  if (way == BY_LOOP) return (deed->words > NOTE_WORDS ? store_many : store_few)(deed, begin, end);

  uint64_t* staged = chronicle->staging[self->index];
  for (uint64_t i = begin; i < end; i++) staged[i - begin] = deed_word(deed->value, i);
  void* place = (uint64_t*)deed->address + begin;
  const ssize_t size = (end - begin) * sizeof *staged;
  if (way == BY_MEMCPY) memcpy(place, staged, size);
  if (way == BY_READING) CHECK(pread(chronicle_file, place, size, (char*)staged - (char*)chronicle) == size);
  if (way == BY_NVWRITE) nvwrite(place, staged, size);
}

static inline void write_words(struct actor* self, uint64_t number, enum stores stores) {
  const struct deed* deed = &chronicle->deeds[number];
  const uint64_t middle = below(self, deed->words);
  write_part(self, deed, 0, middle, stores);
  dawdle(self);
  write_part(self, deed, middle, deed->words, stores);
}

/* Writes over what the deed `*last` wrote, and takes its place. */
static inline void overwrite(struct actor* self, uint64_t* last, uint64_t* words, uint64_t count,
                             enum stores stores) {
  const uint64_t number = record_fill(self, words, count);
  if (*last != 0) chronicle->deeds[*last].replaced_by = number;
  *last = number;
  write_words(self, number, stores);
}

static inline uint64_t write_note(struct actor* self, int note) {
  overwrite(self, &self->notes[note], world->notes[self->index][note], 1 + below(self, NOTE_WORDS),
            SMALL_STORES);
  return self->notes[note];
}

static inline void open_chronicle(int argc, char** argv) {
  CHECK(argc == 7 && (chronicle_file = open(argv[1], O_RDWR)) >= 0);
  chronicle = mmap(NULL, sizeof *chronicle, PROT_READ | PROT_WRITE, MAP_SHARED, chronicle_file, 0);
  CHECK(chronicle != MAP_FAILED);
  trace = argv[2];
  for (uint64_t i = 0; i < ACTORS; i++) {
    actors[i] = (struct actor){.index = i, .random = scramble(strtoull(argv[3], NULL, 10) * ACTORS + i)};
    CHECK(pthread_mutex_init(&actors[i].lock, NULL) == 0);
  }
  rounds = strtoull(argv[4], NULL, 10);
  syncs_at_unlock = strcmp(getenv("NVTHREADS_SYNC"), "unlock") == 0;

  CHECK(!nvlookup("world") && (world = nvmalloc(sizeof *world, "world")) && nvsync() == 0);
  chronicle->created_at = trace_size();
}

/* Its threads have all finished, so the chronicle is complete. */
static inline int end_program(char** argv) {
  if (strcmp(argv[5], "crash") == 0) crash();
  return 0;
}

#endif
