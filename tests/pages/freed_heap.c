/* Cases for a heap without names, under shared pages and NVTHREADS_SYNC=unlock. The tests look for the marker
 * in the store. */
#include "../support/check.h"

#define SIZE (8 * MIB)
enum { MARKER = 0xa7 };

static void* (*volatile fill)(void*, int, size_t) = memset;

static void commit(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static void* volatile counter;
  pthread_mutex_lock(&lock);
  counter = fill(malloc(16), 1, 16);
  pthread_mutex_unlock(&lock);
  CHECK(counter);
}

static void* do_nothing(void* unused) { return unused; }

static void freed_before_a_commit(void) {
  free(fill(malloc(SIZE), MARKER, SIZE));
  commit();
}

static void wiped_after_a_commit(void) {
  void* block = fill(malloc(SIZE), MARKER, SIZE);
  commit();
  free(fill(block, 0, SIZE));
  commit();
}

static void allocated_again_and_not_written(void) {
  freed_before_a_commit();
  const volatile uint8_t* block = fill(malloc(SIZE), 0, 0);
  CHECK(block[SIZE / 2] == MARKER);
  commit();
}

/* Without a case, it neither starts a thread nor takes a lock. */
int main(int argc, char** argv) {
  if (argc == 1) return fill(malloc(SIZE), MARKER, SIZE) == NULL;
  static const struct test_case cases[] = {
      CASE(freed_before_a_commit),
      CASE(wiped_after_a_commit),
      CASE(allocated_again_and_not_written),
  };
  join_thread(start_thread(do_nothing, 0));
  commit();
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
