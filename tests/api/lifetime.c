/* Cases for when the store opens, who may use it, and what happens when it fails. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <nvthreads.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "../support/check.h"

static char** arguments;

static long* number(const char* name) {
  long* object = nvmalloc(sizeof *object, name);
  CHECK(object);
  return object;
}

enum { THREADS = 4, INCREMENTS = 500 };
static pthread_barrier_t all_running;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long* count;

/* The first to take the lock opens the store, inside a region. The others learn only the pointer. */
static void* increment(void* unused) {
  pthread_barrier_wait(&all_running);
  for (int i = 0; i < INCREMENTS; i++) {
    pthread_mutex_lock(&lock);
    if (!count) count = number("count");
    ++*count;
    pthread_mutex_unlock(&lock);
  }
  return unused;
}

static void* race_to_open(void* unused) {
  (void)unused;
  pthread_barrier_wait(&all_running);
  return number("count");
}

static void run_threads(void* (*body)(void*), void** results) {
  pthread_t threads[THREADS];
  CHECK(pthread_barrier_init(&all_running, NULL, THREADS) == 0);
  for (int i = 0; i < THREADS; i++) threads[i] = start_thread(body, 0);
  for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], &results[i]) == 0);
}

static void opened_by_a_worker(void) {
  void* results[THREADS];
  run_threads(increment, results);
  CHECK(*count == (nvcrashed() ? 2L : 1L) * THREADS * INCREMENTS);
  CHECK(nvsync() == 0);
  if (!nvcrashed()) crash();
}

static void opened_by_all_at_once(void) {
  void* results[THREADS];
  run_threads(race_to_open, results);
  for (int i = 0; i < THREADS; i++) CHECK(results[i] == nvlookup("count"));
}

static void be_forked_child(long* value, int parent_has_written) {
  char byte;
  CHECK(read(parent_has_written, &byte, 1) == 1);
  CHECK(*value == 1);
  pthread_mutex_lock(&lock);
  *value = 99;
  pthread_mutex_unlock(&lock);
  CHECK_ERRNO(nvsync() == -1, EPERM);
  CHECK(*value == 99);
  exit(0); /* This clean exit is not the store's, and loses a region. */
}

static void forked_child(void) {
  long* value = number("value");
  if (nvcrashed()) {
    CHECK(*value == 2);
    return;
  }
  int ends[2];
  CHECK(pipe(ends) == 0);
  *value = 1;
  pid_t child = fork();
  if (child == 0) be_forked_child(value, ends[0]);
  *value = 2;
  CHECK(nvsync() == 0);
  CHECK(write(ends[1], "", 1) == 1);
  int status;
  CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 1);
  CHECK(*value == 2 && nvsync() == 0);
  crash();
}

/* The child waits for its parent to end, then runs `arguments` while it still has all that it inherited. */
static void child_outlives_parent(void) {
  *number("runs") = 1;
  int ends[2];
  CHECK(pipe(ends) == 0);
  pid_t child = fork();
  CHECK(child >= 0);
  if (child > 0) return;
  char byte;
  close(ends[1]);
  CHECK(read(ends[0], &byte, 1) == 0);
  CHECK(posix_spawnp(&child, arguments[0], NULL, NULL, arguments, environ) == 0);
  expect_success_of(child);
  _exit(0);
}

static void starts_a_program(void) {
  ++*number("parent");
  pid_t child = 0;
  CHECK(posix_spawnp(&child, arguments[0], NULL, NULL, arguments, environ) == 0);
  expect_success_of(child);
}

static void malloc_is_persistent(void) {
  void** blocks = nvmalloc(3 * sizeof *blocks, "blocks");
  CHECK(blocks);
  if (!nvcrashed()) {
    CHECK((blocks[0] = malloc(100)) && (blocks[1] = calloc(1, MIB)) && (blocks[2] = aligned_alloc(256, 256)));
    for (int i = 0; i < 3; i++) fill_pattern(blocks[i], 100, i);
    CHECK((blocks[0] = realloc(blocks[0], 50000)));
    CHECK(nvsync() == 0);
    crash();
  }
  for (int i = 0; i < 3; i++) {
    CHECK(has_pattern(blocks[i], 100, i));
    free(blocks[i]);
  }
}

/* Stands in for a failing disk, in every thread of this process. */
static void make_syncs_fail(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fsync, 3, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fdatasync, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_msync, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EIO),
  };
  struct sock_fprog filter = {COUNT(rules), rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) == 0);
}

static void failing_disk(void) {
  long* value = number("value");
  if (nvcrashed()) {
    CHECK(*value == 1 || *value == 2);
    return;
  }
  *value = 1;
  CHECK(nvsync() == 0);
  make_syncs_fail();
  *value = 2;
  CHECK_ERRNO(nvsync() == -1, EIO);
  CHECK_ERRNO(nvsync() == -1, EIO);
  crash();
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {
      CASE(opened_by_a_worker), CASE(opened_by_all_at_once), CASE(forked_child), CASE(child_outlives_parent),
      CASE(starts_a_program),   CASE(malloc_is_persistent),  CASE(failing_disk),
  };
  CHECK(argc > 1);
  arguments = argv + 2;
  return run_case(argv[1], cases, COUNT(cases));
}
