/* Correct programs that come close to what the checked build looks for. Each case ends by committing one bug
 * if it is given a second argument, to show that the checks were still awake. */
#include <sys/wait.h>

#include "scene.h"

static bool errs;

static void touch_end(char* object, size_t size) { ((volatile char*)object)[size - 1 + errs] = 1; }

static void* churn(void* seed) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  struct slot {
    char* object;
    size_t size;
  }* slots = nvmalloc(64 * sizeof *slots, "slots");
  for (uint64_t i = 0; i < 250; i++) {
    const uint64_t random = scramble((uintptr_t)seed << 32 | i);
    const size_t size = random >> 8 & (random % 16 == 0 ? 0x1ffff : 0xff);
    struct slot* slot = &slots[random >> 58];
    pthread_mutex_lock(&lock);
    if (slot->object) memset(slot->object, 2, slot->size);
    if (random & 32) nvfree(slot->object), slot->object = NULL;
    *slot = (struct slot){memset(nvrealloc(slot->object, size), 1, size), size};
    pthread_mutex_unlock(&lock);
  }
  return NULL;
}

/* Blocks pass through every queue of a small quarantine, and between runs. */
static void threads(void) {
  for (uintptr_t round = 0; round < 3; round++) {
    const pthread_t other = start_thread(churn, 2 * round);
    churn((void*)(2 * round + 1));
    join_thread(other);
  }
  touch_end(nvmalloc(SMALL, NULL), SMALL);
}

static void vast(void) {
  nvfree(nvmalloc(8 * GIB, NULL));
  char* object = nvmalloc(4 * GIB + 1, "vast");
  object[0] = object[2 * GIB] = 1;
  touch_end(object, 4 * GIB + 1);
}

static void forked(void) {
  char* object = nvmalloc(SMALL, NULL);
#ifdef WITHOUT_SPACES
  char* other = nvmalloc(SMALL, NULL);
#else
  char* other = petamem_malloc(NULL, petamem_main_init(), SMALL);
#endif
  nvfree(nvmalloc(SMALL, NULL));
  const pid_t child = fork();
  if (child == 0) other[0] = 1, touch_end(object, SMALL), nvfree(object), _exit(0);
  int status = 0;
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  exit(WEXITSTATUS(status));
}

#ifndef WITHOUT_SPACES
static void* fill_own_space(void* size) {
  const int space = petamem_create();
  CHECK(petamem_switch_ams(petamem_get_id(), space) == 0);
  char* object = petamem_malloc(NULL, space, (size_t)size);
  for (size_t i = 0; i < (size_t)size; i++) ((volatile char*)object)[i] = 1;
  return object;
}

/* One address is inside an object in one space, and beyond it in another. */
static void spaces(void) {
  char* object = fill_own_space((void*)41);
  join_thread(start_thread(fill_own_space, 48));
  touch_end(object, 41);
}

static void moving_pool(void) {
  nvpool* pool = nvpool_open("pool") ?: nvpool_create("pool", MIB);
  const nvpool_id object = nvpool_root(pool, ODD);
  for (int left = 1100; left >= 0; left--) {
    NVPOOL_SCOPE(attached, pool, left != 0 ? NVPOOL_READ_ONLY : NVPOOL_READ_WRITE);
    CHECK(((volatile char*)nvpool_pointer(object))[nvpool_size(object) - 2] == 0);
    if (left == 0) touch_end(nvpool_pointer(object), ODD);
  }
}
#endif

/* With NVTHREADS_PERSIST=heap. */
static void whole_heap(void) {
  char* object = NULL;
  for (size_t size = 1; size < MIB; size += size / 2 + 1) object = memset(realloc(object, size), 1, size);
  free(object);
  touch_end(object = aligned_alloc(256, 256), 256);
  free(object);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {
      CASE(threads), CASE(vast),        CASE(forked), CASE(whole_heap),
#ifndef WITHOUT_SPACES
      CASE(spaces),  CASE(moving_pool),
#endif
  };
  errs = argc > 2;
  return run_case(argv[1], cases, COUNT(cases));
}
