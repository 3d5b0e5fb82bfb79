/* Regions that could stay open although no thread holds a lock. Each case checks its data in a second run. */
#include <nvthreads.h>
#include <sched.h>
#include <stdatomic.h>

#include "../support/check.h"

enum { WORKERS = 4, GATES = 20, SHARE = 4 << 20 };

static pthread_mutex_t gates[GATES];
static atomic_int stage;
static char* data;

static bool is_second_run(void) {
  const bool found = nvlookup("data");
  CHECK((data = nvmalloc(WORKERS * SHARE, "data")) && nvsync() == 0);
  if (found) puts("found");
  return found;
}

static void* fill_share(void* worker) {
  fill_pattern(data + (uintptr_t)worker * SHARE, SHARE, (uintptr_t)worker);
  return NULL;
}

/* The last worker to return calls exit, while the others may still be committing. */
static void main_exits_first(void) {
  if (is_second_run()) {
    for (size_t i = 0; i < WORKERS; i++) CHECK(has_pattern(data + i * SHARE, SHARE, i));
    return;
  }
  for (int i = 0; i < WORKERS; i++) start_thread(fill_share, i);
  pthread_exit(NULL);
}

static void* name_and_spin(void* unused) {
  CHECK(nvmalloc(64, "early"));
  for (stage = 1; stage;) sched_yield();
  return unused;
}

static void name_from_a_busy_thread(void) {
  if (is_second_run()) {
    CHECK(data[0] == 1 && nvlookup("early"));
    return;
  }
  start_thread(name_and_spin, 0);
  while (!stage) sched_yield();
  CHECK(nvlookup("early"));
  data[0] = 1;
  CHECK(nvsync() == 0);
}

static void* open_gates(void* unused) {
  for (int i = 0; i < GATES; i++) CHECK(pthread_mutex_unlock(&gates[i]) == 0);
  data[1] = 1;
  CHECK(nvsync() == 0);
  return unused;
}

static void unlocked_while_the_locker_sleeps(void) {
  if (is_second_run()) {
    CHECK(data[0] == 1 && data[1] == 1);
    return;
  }
  for (int i = 0; i < GATES; i++) CHECK(pthread_mutex_lock(&gates[i]) == 0);
  data[0] = 1;
  join_thread(start_thread(open_gates, 0));
}

static void initialised_while_held(void) {
  if (is_second_run()) {
    CHECK(data[0] == 1);
    return;
  }
  CHECK(pthread_mutex_lock(gates) == 0 && pthread_mutex_init(gates, NULL) == 0);
  data[0] = 1;
  CHECK(nvsync() == 0);
}

/* The opposite fault: a lock that should make a region, where an ignored one used to lie. */
static void ignored_lock_is_freed(void) {
  is_second_run();
  pthread_mutex_t* lock = malloc(sizeof *lock);
  const uintptr_t address = (uintptr_t)lock;
  CHECK(lock && pthread_mutex_init(lock, NULL) == 0);
  nvignore(lock);
  free(lock);
  CHECK((uintptr_t)(lock = malloc(sizeof *lock)) == address);
  CHECK(pthread_mutex_init(lock, NULL) == 0 && pthread_mutex_lock(lock) == 0);
  CHECK_ERRNO(nvsync() == -1, EDEADLK);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(main_exits_first), CASE(name_from_a_busy_thread),
                                           CASE(unlocked_while_the_locker_sleeps),
                                           CASE(initialised_while_held), CASE(ignored_lock_is_freed)};
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
