/* What ordinary threads commit, and when. Each case leaves a value, which `show` prints. */
#include <nvthreads.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "../support/check.h"

enum { WORKERS = 3, SYNCS = 10 };

/* The halves lie so far apart that reading from one to the other takes a while. */
struct state {
  pthread_mutex_t lock;
  long value;
  long first_half[WORKERS];
  atomic_long leader;
  char filling[4 * MIB];
  long second_half[WORKERS];
  atomic_long follower;
};

static struct state* state;
static sem_t locked;

static void show(void) {
  for (int i = 0; i < WORKERS; i++) CHECK(state->first_half[i] == state->second_half[i]);
  CHECK(state->leader == state->follower || state->leader == state->follower + 1);
  CHECK(pthread_mutex_trylock(&state->lock) == 0 && pthread_mutex_unlock(&state->lock) == 0);
  printf("%ld%s\n", state->value, nvcrashed() ? " crashed" : "");
}

static void sync_value(long value) {
  state->value = value;
  CHECK(nvsync() == 0);
}

static void lose_the_rest(void) {
  state->value = -1;
  crash();
}

static void killed(void) {
  sync_value(1);
  pthread_mutex_lock(&state->lock);
  CHECK_ERRNO(nvsync() == -1, EDEADLK);
  pthread_mutex_unlock(&state->lock);
  lose_the_rest();
}

/* Their regions overlap, so there is no instant without one unless the library makes it. */
static void* update_for_ever(void* number) {
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  for (long count = 1;; count++) {
    pthread_mutex_lock(&lock);
    state->first_half[(uintptr_t)number] = count;
    if (count == 1) sem_post(&locked);
    usleep(200);
    state->second_half[(uintptr_t)number] = count;
    pthread_mutex_unlock(&lock);
  }
  return NULL;
}

static void* lead_for_ever(void* unused) {
  for (long count = state->leader + 1;; count++) {
    state->follower = count - 1;
    state->leader = count;
    if (count % 1024 == 0) usleep(10);
  }
  return unused;
}

static void start_workers(void) {
  memset(state->filling, 1, sizeof state->filling);
  for (int i = 0; i < WORKERS; i++) start_thread(update_for_ever, i);
  for (int i = 0; i < WORKERS; i++) sem_wait(&locked);
  start_thread(lead_for_ever, 0);
}

static void killed_amid_threads(void) {
  start_workers();
  for (long value = 1; value < SYNCS; value++) sync_value(value);
  memset(state->filling, 2, sizeof state->filling);
  sync_value(SYNCS);
  lose_the_rest();
}

/* Prints each value once it is durable. */
static void sync_for_ever(void) {
  start_workers();
  for (;;) {
    sync_value(state->value + 1);
    printf("%ld\n", state->value);
    fflush(stdout);
  }
}

static void exit_amid_threads(void) {
  start_workers();
  for (long value = 4; value > 1; value--) sync_value(value);
  state->value = 1;
}

static void* hold_for_ever(void* lock) {
  pthread_mutex_lock(lock);
  if (lock == &state->lock) state->first_half[0]++;
  sem_post(&locked);
  for (;;) pause();
  return NULL;
}

static void region_never_ends(void) {
  sync_value(1);
  start_thread(hold_for_ever, (uintptr_t)&state->lock);
  sem_wait(&locked);
  struct nvstats stats;
  CHECK(nvstats(&stats) == 0 && stats.region_lock == &state->lock && stats.region_thread != gettid());
  CHECK_ERRNO(nvsync() == -1, EBUSY);
  lose_the_rest();
}

static void* lock_and_return(void* lock) {
  pthread_mutex_lock(lock);
  return NULL;
}

static void regions_that_end_oddly(void) {
  static pthread_mutex_t ignored, kept, handed_over, robust;
  nvignore(&ignored);
  start_thread(hold_for_ever, (uintptr_t)&ignored);
  sem_wait(&locked);
  join_thread(start_thread(lock_and_return, (uintptr_t)&kept));
  start_thread(hold_for_ever, (uintptr_t)&handed_over);
  sem_wait(&locked);
  pthread_mutex_unlock(&handed_over);

  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&robust, &attributes);
  join_thread(start_thread(lock_and_return, (uintptr_t)&robust));
  CHECK(pthread_mutex_lock(&robust) == EOWNERDEAD && pthread_mutex_consistent(&robust) == 0);
  state->value = 1;
  extern void nvcheckpoint(void);
  nvcheckpoint();
  pthread_mutex_unlock(&robust);
  lose_the_rest();
}

static void unlock_state(void) { pthread_mutex_unlock(&state->lock); }

static void exit_in_region(void) {
  sync_value(1);
  atexit(unlock_state);
  pthread_mutex_lock(&state->lock);
  state->first_half[0]++;
  exit(0);
}

static void abort_region(void) {
  sync_value(1);
  nvbegin();
  state->first_half[0]++;
  nvabort();
}

static void* do_nothing(void* unused) { return unused; }

static void stray_write(void) {
  sync_value(1);
  state->value = 2;
  volatile char* block = nvmalloc(20, "text");
  block[20] = 1;
}

static void stray_write_with_threads(void) {
  join_thread(start_thread(do_nothing, 0));
  stray_write();
}

static void set_value(void) { state->value = 1; }

static void by_exit_handler(void) { atexit(set_value); }

static void by_plain_exit(void) {
  set_value();
  _exit(0);
}

static void by_quick_exit(void) {
  set_value();
  quick_exit(0);
}

static void by_exec(void) {
  CHECK_ERRNO(execl("/no/such/program", "program", NULL) == -1, ENOENT);
  sync_value(2);
  set_value();
  execlp("true", "true", NULL);
}

static void as_daemon(void) {
  state->first_half[0] = 1;
  CHECK(daemon(1, 1) == 0);
  state->second_half[0] = 1;
  set_value();
}

static void with_children(void) {
  set_value();
  CHECK(system("true") == 0);
  pid_t child = vfork();
  if (child == 0) _exit(0);
  expect_success_of(child);
  child = fork();
  if (child == 0) {
    CHECK(state->value == 1);
    CHECK_ERRNO(nvsync() == -1, EPERM);
    exit(0);
  }
  expect_success_of(child);
}

static void with_writing_child(void) {
  set_value();
  const pid_t child = fork();
  if (child == 0) {
    pthread_mutex_lock(&state->lock);
    state->value = 2;
    pthread_mutex_unlock(&state->lock);
    exit(0);
  }
  int status = 0;
  CHECK(child > 0 && waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 1);
}

static void with_snapshot(void) {
  start_workers();
  set_value();
  CHECK(nvsnapshot("first") == 0);
  sync_value(2);
}

/* The log is truncated on the way, and what is freed leaves the store. */
static void churn(void) {
  for (long value = 1; value <= 8; value++) {
    char* block = nvmalloc(2 * MIB, "block");
    fill_pattern(block, 2 * MIB, value);
    sync_value(value);
    nvfree(block);
  }
  struct nvstats stats;
  CHECK(nvsync() == 0 && nvstats(&stats) == 0 && stats.log_bytes < 4 * MIB);
  lose_the_rest();
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(show),
                                           CASE(killed),
                                           CASE(killed_amid_threads),
                                           CASE(sync_for_ever),
                                           CASE(exit_amid_threads),
                                           CASE(region_never_ends),
                                           CASE(regions_that_end_oddly),
                                           CASE(exit_in_region),
                                           CASE(abort_region),
                                           CASE(stray_write),
                                           CASE(stray_write_with_threads),
                                           CASE(by_exit_handler),
                                           CASE(by_plain_exit),
                                           CASE(by_quick_exit),
                                           CASE(by_exec),
                                           CASE(as_daemon),
                                           CASE(with_children),
                                           CASE(with_writing_child),
                                           CASE(with_snapshot),
                                           CASE(churn)};
  CHECK(sem_init(&locked, 0, 0) == 0);
  state = nvmalloc(sizeof *state, "state");
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
