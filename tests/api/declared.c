/* Declared writes: they take no fault, mix with plain stores and other threads, and belong to their region.
 */
#include <nvthreads.h>

#include "../support/check.h"

enum { THREADS = 3, PAGES = 600, ROUNDS = 6000, SIZE = PAGES * PAGE };

static pthread_mutex_t locks[THREADS];
static uint8_t* data;

/* Each lock guards every third byte, so neighbours in one word change at the same time. */
static size_t place_of(uint64_t round, int lock) {
  return scramble(round) % PAGES * PAGE + round % 8 * THREADS + lock;
}

static void* count(void* plainly) {
  for (uint64_t round = 0; round < ROUNDS; round++) {
    const int lock = (round + (uintptr_t)plainly) % THREADS;
    pthread_mutex_lock(&locks[lock]);
    uint8_t* byte = &data[place_of(round, lock)];
    const uint8_t next = *byte + 1;
    plainly&& round % 4 == 0 ? (void)(*byte = next) : nvwrite(byte, &next, 1);
    CHECK(*byte == next);
    pthread_mutex_unlock(&locks[lock]);
  }
  return NULL;
}

static void check_counts(int threads) {
  static uint8_t expected[SIZE];
  for (int thread = 0; thread < threads; thread++)
    for (uint64_t round = 0; round < ROUNDS; round++) expected[place_of(round, (round + thread) % THREADS)]++;
  CHECK(memcmp(data, expected, SIZE) == 0);
}

static void alone(void) {
  count(NULL);
  check_counts(1);
}

static void together(void) {
  if (nvcrashed()) return check_counts(THREADS);
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) threads[i] = start_thread(count, i);
  for (int i = 0; i < THREADS; i++) join_thread(threads[i]);
  check_counts(THREADS);
  CHECK(nvsync() == 0);
  crash();
}

static void undone_or_lost(void) {
  static uint8_t source[SIZE];
  if (nvcrashed())
    return CHECK(has_pattern(data + 5, SIZE / 2, 1) && is_zero(data + SIZE / 2 + 5, SIZE / 2 - 5));
  fill_pattern(source, SIZE, 1);
  nvwrite(data + 5, source, SIZE / 2);
  nvbegin();
  nvwrite(data, source + 1, SIZE - 1);
  data[PAGE] = 0;
  nvabort();
  CHECK(has_pattern(data + 5, SIZE / 2, 1) && nvsync() == 0);
  nvbegin();
  nvwrite(data + SIZE / 2, data, SIZE / 2);
  crash();
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(alone), CASE(together), CASE(undone_or_lost)};
  CHECK((data = nvmalloc(SIZE, "data")));
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
