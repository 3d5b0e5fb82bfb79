/* dangling NAME: ways for a pointer to the stack to reach a commit, or nearly. "show" prints what the store
 * has. */
#include <stdatomic.h>

#include "scene.h"

static void* volatile* slot;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool has_stored;

static void show(void) { puts(*slot ? "kept" : "null"); }

static void in_region(void) {
  pthread_mutex_lock(&lock);
  *slot = __builtin_frame_address(0);
  pthread_mutex_unlock(&lock);
}

static void declared(void) {
  void* const pointer = __builtin_frame_address(0);
  nvwrite((void*)slot, &pointer, sizeof pointer);
}

static void* store_and_spin(void* unused) {
  *slot = __builtin_frame_address(0);
  has_stored = true;
  while (has_stored) continue;
  return unused;
}

/* The thread that stores never releases. */
static void by_other_thread(void) {
  start_thread(store_and_spin, 0);
  while (!has_stored) continue;
  CHECK(nvsync() == 0);
  crash();
}

#ifndef WITHOUT_SPACES
static void in_pool(void) {
  nvpool* pool = nvpool_create("pool", MIB);
  const nvpool_id root = nvpool_root(pool, sizeof(void*));
  CHECK(nvpool_attach(pool, NVPOOL_READ_WRITE) == 0);
  *(void* volatile*)nvpool_pointer(root) = __builtin_frame_address(0);
}
#endif

static void taken_back(void) {
  void* volatile* freed = nvmalloc(sizeof *freed, NULL);
  pthread_mutex_lock(&lock);
  *slot = *freed = __builtin_frame_address(0);
  *slot = NULL;
  nvfree((void*)freed);
  pthread_mutex_unlock(&lock);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {
      CASE(show),    CASE(in_region), CASE(declared), CASE(by_other_thread), CASE(taken_back),
#ifndef WITHOUT_SPACES
      CASE(in_pool),
#endif
  };
  CHECK(argc == 2 && (slot = nvmalloc(sizeof *slot, "slot")) && nvsync() == 0);
  return run_case(argv[1], cases, COUNT(cases));
}
