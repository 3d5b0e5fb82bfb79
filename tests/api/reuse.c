/* Cases for what becomes of freed memory. */
#include <nvthreads.h>

#include "../support/check.h"

static int by_address(const void* left, const void* right) {
  uintptr_t a = *(const uintptr_t*)left, b = *(const uintptr_t*)right;
  return (a > b) - (a < b);
}

static size_t count_distinct(void** blocks, size_t count) {
  qsort(blocks, count, sizeof *blocks, by_address);
  size_t distinct = 1;
  for (size_t i = 1; i < count; i++) distinct += blocks[i] != blocks[i - 1];
  return distinct;
}

static void* allocate_and_soil(size_t size) {
  void* block = nvmalloc(size, NULL);
  CHECK(block && is_zero(block, size));
  return memset(block, 0xff, size);
}

static void soil_and_free(size_t size) {
  enum { ROUNDS = 30, BATCH = 8 };
  void* blocks[ROUNDS * BATCH];
  for (void** batch = blocks; batch < blocks + COUNT(blocks); batch += BATCH) {
    for (int i = 0; i < BATCH; i++) batch[i] = allocate_and_soil(size);
    CHECK(nvsync() == 0);
    for (int i = 0; i < BATCH; i++) nvfree(batch[i]);
    CHECK(nvsync() == 0);
  }
  CHECK(count_distinct(blocks, COUNT(blocks)) < COUNT(blocks)); /* Else nothing was reused. */
}

/* Blocks that are allocated and never written must be zero in the store as well as in this run. */
static void zeroing(void) {
  static const size_t sizes[] = {16, 200, 3000, 20000, 300 * KIB};
  void** unwritten = nvmalloc(COUNT(sizes) * sizeof *unwritten, "unwritten");
  CHECK(unwritten);
  for (size_t i = 0; i < COUNT(sizes); i++) {
    soil_and_free(sizes[i]);
    if (!nvcrashed()) unwritten[i] = nvmalloc(sizes[i], NULL);
    CHECK(unwritten[i] && is_zero(unwritten[i], sizes[i]));
  }
  CHECK(nvsync() == 0);
  if (!nvcrashed()) crash();
}

enum { HANDOVERS = 200, HANDED = 256, HANDED_SIZE = 512 };
static void* handed[HANDOVERS][HANDED];
static pthread_barrier_t handover;

static void* consume(void* unused) {
  for (int round = 0; round < HANDOVERS; round++) {
    pthread_barrier_wait(&handover);
    for (int i = 0; i < HANDED; i++) nvfree(handed[round][i]);
    CHECK(nvsync() == 0);
    pthread_barrier_wait(&handover);
  }
  return unused;
}

/* One thread only allocates and the other only frees, so per-thread caches alone would grow for ever. */
static void across_threads(void) {
  CHECK(pthread_barrier_init(&handover, NULL, 2) == 0);
  pthread_t consumer = start_thread(consume, 0);
  for (int round = 0; round < HANDOVERS; round++) {
    for (int i = 0; i < HANDED; i++) handed[round][i] = allocate_and_soil(HANDED_SIZE);
    pthread_barrier_wait(&handover);
    pthread_barrier_wait(&handover);
  }
  join_thread(consumer);
  CHECK(count_distinct((void**)handed, HANDOVERS * HANDED) < HANDOVERS * HANDED / 4);
}

/* 32 MiB in one block, and as much again in small ones. */
enum { SMALL_BLOCKS = 16384, SMALL_SIZE = 2048 };

static void** all_blocks(void) {
  void** blocks = nvmalloc((SMALL_BLOCKS + 1) * sizeof *blocks, "blocks");
  CHECK(blocks);
  return blocks;
}

static void take_space(void) {
  void** blocks = all_blocks();
  for (int i = 0; i < SMALL_BLOCKS; i++) blocks[i] = allocate_and_soil(SMALL_SIZE);
  blocks[SMALL_BLOCKS] = allocate_and_soil(32 * MIB);
}

static void give_space_back(void) {
  void** blocks = all_blocks();
  for (int i = 0; i <= SMALL_BLOCKS; i++) nvfree(blocks[i]);
  nvfree(blocks);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(zeroing), CASE(across_threads), CASE(take_space),
                                           CASE(give_space_back)};
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
