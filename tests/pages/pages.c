/* Cases for how writes to pages are found, compared and merged. One that calls crash() is run a second time,
 * and then checks what was recovered. */
#include <nvthreads.h>
#include <sched.h>
#include <stdatomic.h>

#include "../support/check.h"

enum { THREADS = 4 };

static uint8_t* memory;
static pthread_barrier_t barrier;
static atomic_int arrivals;

static void allocate_pages(size_t pages) {
  uint8_t* block = nvmalloc((pages + 1) * PAGE, "pages");
  CHECK(block);
  memory = block + -(uintptr_t)block % PAGE;
}

static void run_threads(void* (*body)(void*), int count) {
  pthread_t threads[THREADS];
  CHECK(pthread_barrier_init(&barrier, NULL, count) == 0);
  for (int i = 0; i < count; i++) threads[i] = start_thread(body, i);
  for (int i = 0; i < count; i++) join_thread(threads[i]);
}

/* Meets the other threads without a release, so that all hold uncommitted writes at once. */
static void meet_unseen(int round, int threads) {
  arrivals++;
  while (arrivals < (round + 1) * threads) sched_yield();
}

static void crash_unless_recovered(void) {
  CHECK(nvsync() == 0);
  if (!nvcrashed()) crash();
}

/* Each edit has a page of its own, so that no later one can repair what its diff missed. */
static const size_t edit_starts[] = {0, 1, 7, 8, 15, 16, 31, 32, 63, 64, 65, 2047, 4031, 4032, 4088, 4095};
static const size_t edit_lengths[] = {1, 2, 7, 8, 9, 16, 17, 31, 33, 63, 64, 65, 129, 1000, 4096};
enum { EDITS = COUNT(edit_starts) * COUNT(edit_lengths), EDIT_KINDS = 4 };

static void edit(uint8_t* page, size_t number) {
  size_t start = edit_starts[number % COUNT(edit_starts)];
  size_t end = start + edit_lengths[number % EDITS / COUNT(edit_starts)];
  for (size_t i = start; i < end && i < PAGE; i++) {
    switch (number / EDITS) {
      case 0: page[i] ^= 0x80; break; /* Only the bit that a signed comparison gets wrong. */
      case 1: page[i] = 0; break;
      case 2: page[i] += (i - start) % 2 == 0; break;
      default: page[i] ^= scramble(number * PAGE + i) % 3; break;
    }
  }
}

static void edits_of_every_shape(void) {
  const size_t pages = (size_t)EDITS * EDIT_KINDS;
  allocate_pages(pages);
  if (!nvcrashed()) {
    for (size_t p = 0; p < pages; p++) fill_pattern(memory + p * PAGE, PAGE, p);
    CHECK(nvsync() == 0);
    for (size_t p = 0; p < pages; p++) {
      nvbegin();
      edit(memory + p * PAGE, p);
      nvend();
    }
  }
  for (size_t p = 0; p < pages; p++) {
    uint8_t expected[PAGE];
    fill_pattern(expected, PAGE, p);
    edit(expected, p);
    CHECK(memcmp(memory + p * PAGE, expected, PAGE) == 0);
  }
  crash_unless_recovered();
}

enum { SHARED_PAGES = 3, ROUNDS = 20 };
static size_t unit;

static void* write_own_units(void* argument) {
  for (int round = 0; round < ROUNDS; round++) {
    for (size_t i = 0; i < SHARED_PAGES * PAGE; i++)
      if (scramble(i / unit) % THREADS == (uintptr_t)argument) memory[i] = pattern_byte(round, i);
    meet_unseen(round, THREADS);
    pthread_barrier_wait(&barrier);
    CHECK(has_pattern(memory, SHARED_PAGES * PAGE, round));
    pthread_barrier_wait(&barrier);
  }
  return NULL;
}

static void interleave(size_t bytes) {
  unit = bytes;
  allocate_pages(SHARED_PAGES);
  if (!nvcrashed()) run_threads(write_own_units, THREADS);
  CHECK(has_pattern(memory, SHARED_PAGES * PAGE, ROUNDS - 1));
}

static void interleaved_bytes(void) {
  interleave(1);
  crash_unless_recovered();
}

static void interleaved_words(void) { interleave(8); }

static void* write_the_same_word(void* argument) {
  for (int round = 0; round < ROUNDS; round++) {
    *(volatile uint64_t*)memory = 1 + 2 * round + (uintptr_t)argument;
    meet_unseen(round, 2);
    pthread_barrier_wait(&barrier);
  }
  return NULL;
}

static void data_race(void) {
  allocate_pages(1);
  run_threads(write_the_same_word, 2);
}

static void sequential_fill(void) {
  allocate_pages(8192);
  nvbegin();
  for (size_t i = 0; i < 8192 * PAGE; i += 64) ((volatile uint8_t*)memory)[i] = 1;
  nvend();
}

enum { HOT_PAGES = 8, HOT_UPDATES = 200000 };

static void* update_hot_pages(void* unused) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  for (int i = 0; i < HOT_UPDATES; i++) {
    pthread_mutex_lock(&lock);
    ++*(uint64_t*)(memory + i % HOT_PAGES * PAGE);
    pthread_mutex_unlock(&lock);
  }
  return unused;
}

static void steady_loop(void) {
  allocate_pages(HOT_PAGES);
  run_threads(update_hot_pages, 1);
  for (int p = 0; p < HOT_PAGES; p++) CHECK(*(uint64_t*)(memory + p * PAGE) == HOT_UPDATES / HOT_PAGES);
}

/* Every other page, in one region and in an order that forms no runs. The count is a prime above the
 * kernel's default limit on mappings. */
static void scattered_pages(void) {
  const size_t count = 65537;
  allocate_pages(2 * count);
  nvbegin();
  for (size_t i = 0; i < count && !nvcrashed(); i++) {
    size_t p = i * 40503 % count;
    *(uint64_t*)(memory + 2 * p * PAGE) = p + 1;
  }
  nvend();
  for (size_t p = 0; p < count; p++) CHECK(*(uint64_t*)(memory + 2 * p * PAGE) == p + 1);
  crash_unless_recovered();
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {
      CASE(edits_of_every_shape), CASE(interleaved_bytes), CASE(interleaved_words), CASE(data_race),
      CASE(sequential_fill),      CASE(steady_loop),       CASE(scattered_pages),
  };
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
