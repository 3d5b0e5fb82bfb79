/* Pools through nvpool.h. A case that crashes checks, when it is run again, what has survived. */
#include <stdatomic.h>
#include <sys/mman.h>
#include <time.h>

#include "mappings.h"

static nvpool* pool;

static void create(size_t size) { CHECK((pool = nvpool_create("pool", size)) != NULL); }
static void attach(int mode) { CHECK(nvpool_attach(pool, mode) == 0); }
static void detach(void) { CHECK(nvpool_detach(pool) == 0); }
static void* root(size_t size) { return nvpool_pointer(nvpool_root(pool, size)); }

static struct nvpool_exposure exposure(void) {
  struct nvpool_exposure found;
  CHECK(nvpool_exposure(pool, &found) == 0);
  return found;
}

struct node {
  nvpool_id next;
  uint64_t value;
};

/* The list goes to and fro between two pools. */
static void ids_survive(void) {
  enum { NODES = 1000 };
  const bool is_stored = nvcrashed();
  nvpool* const other = is_stored ? nvpool_open("other") : nvpool_create("other", 4 * GIB);
  is_stored ? CHECK((pool = nvpool_open("pool"))) : create(MIB);
  NVPOOL_SCOPE(first, pool, is_stored ? NVPOOL_READ_ONLY : NVPOOL_READ_WRITE);
  NVPOOL_SCOPE(second, other, is_stored ? NVPOOL_READ_ONLY : NVPOOL_READ_WRITE);
  nvpool_id* link = root(sizeof *link);
  for (uint64_t i = 0; i < NODES; i++) {
    if (!is_stored) *link = nvpool_alloc(i % 2 ? first : second, sizeof(struct node));
    struct node* node = nvpool_pointer(*link);
    if (!is_stored) node->value = scramble(i);
    CHECK(node->value == scramble(i) && nvpool_of(*link) == (i % 2 ? pool : other) &&
          nvpool_id_of(node) == *link);
    link = &node->next;
  }
  nvpool_id* stale = nvmalloc(sizeof *stale, "stale");
  if (!is_stored)
    CHECK(nvpool_free(*stale = nvpool_alloc(pool, 100)) == 0 && nvpool_alloc(pool, 100) != *stale);
  CHECK_ERRNO(nvpool_pointer(*stale) == NULL, ESTALE);
  CHECK_ERRNO(nvpool_free(*stale) == -1, ESTALE);
  CHECK(*link == NVPOOL_NULL && nvpool_pointer(*link) == NULL && nvsync() == 0);
  if (is_stored || is_volatile()) return;
  nvbegin();
  *link = 1;
  CHECK(nvpool_create("lost", MIB) != NULL && nvpool_detach(pool) == 0 && nvpool_detach(other) == 0);
  crash();
}

static void objects(void) {
  create(MIB);
  const nvpool_id large = nvpool_alloc(pool, MIB - 16);
  CHECK(large != NVPOOL_NULL && exposure().windows == 1);
  CHECK_ERRNO(nvpool_alloc(pool, 4 * MIB) == NVPOOL_NULL, ENOMEM);
  CHECK_ERRNO(nvpool_alloc(pool, SIZE_MAX) == NVPOOL_NULL, ENOMEM);
  attach(NVPOOL_READ_WRITE);
  char* bytes = nvpool_pointer(large);
  CHECK(nvpool_size(large) == MIB - 16 && (uintptr_t)bytes % 16 == 0);
  memset(bytes, 1, MIB - 16);
  CHECK(nvpool_free(large) == 0 && nvpool_pointer(nvpool_alloc(pool, MIB - 16)) == bytes &&
        is_zero(bytes, MIB - 16));
  CHECK_ERRNO(nvpool_id_of(bytes + 16) == NVPOOL_NULL, EINVAL);
  CHECK_ERRNO(nvpool_id_of(&bytes) == NVPOOL_NULL, EINVAL);
  CHECK(root(24) != NULL && root(24) == root(24));
  CHECK_ERRNO(nvpool_root(pool, 25) == NVPOOL_NULL, EEXIST);
  CHECK(nvpool_free(nvpool_root(pool, 24)) == 0 && root(25) != NULL);
  const nvpool_id first = nvpool_alloc(pool, 500);
  for (nvpool_id id = first, round = 0; round < 16000; round++) {
    CHECK(nvpool_free(id) == 0 && (id = nvpool_alloc(pool, 500)) != NVPOOL_NULL &&
          nvpool_pointer(first) == NULL);
  }
}

static void lifetimes(void) {
  static char long_name[NVPOOL_NAME_MAX + 2];
  memset(long_name, 'n', NVPOOL_NAME_MAX + 1);
  CHECK_ERRNO(nvpool_create(long_name, 1) == NULL, ENAMETOOLONG);
  CHECK_ERRNO(nvpool_create("", 1) == NULL, EINVAL);
  CHECK_ERRNO(nvpool_create("pool", 0) == NULL, EINVAL);
  CHECK_ERRNO(nvpool_create("pool", 251 * GIB) == NULL, EINVAL);
  CHECK_ERRNO(nvpool_open("pool") == NULL, ENOENT);
  CHECK_ERRNO(nvpool_attach(NULL, NVPOOL_READ_ONLY) == -1, EINVAL);
  for (int round = 0; round < 3; round++) {
    create(round == 1 ? 250 * GIB : MIB);
    CHECK_ERRNO(nvpool_create("pool", MIB) == NULL, EEXIST);
    CHECK_ERRNO(nvpool_attach(pool, 2) == -1, EINVAL);
    CHECK_ERRNO(nvpool_detach(pool) == -1, EINVAL);
    CHECK(nvpool_open("pool") == pool && nvpool_close(pool) == 0);
    attach(NVPOOL_READ_WRITE);
    CHECK(is_zero(root(MIB / 2), MIB / 2));
    memset(root(MIB / 2), 1, MIB / 2);
    CHECK_ERRNO(nvpool_close(pool) == -1, EBUSY);
    detach();
    CHECK_ERRNO(nvpool_destroy("pool") == -1, EBUSY);
    CHECK(nvpool_close(pool) == 0);
    CHECK_ERRNO(nvpool_attach(pool, NVPOOL_READ_ONLY) == -1, EINVAL);
    CHECK(nvpool_destroy("pool") == 0);
    CHECK_ERRNO(nvpool_destroy("pool") == -1, ENOENT);
  }
}

static void each_window_is_elsewhere(void) {
  static const size_t sizes[] = {MIB, 4 * GIB};
  for (size_t i = 0; i < COUNT(sizes); i++) {
    create(sizes[i]);
    uintptr_t varying = 0;
    char* last = NULL;
    for (int round = 0; round < 60; round++) {
      attach(NVPOOL_READ_WRITE);
      char* now = root(MIB / 2);
      CHECK(now != last && now[0] == round && now[300 * KIB] == round);
      now[0]++, now[300 * KIB]++;
      if (last != NULL) varying |= (uintptr_t)now ^ (uintptr_t)last;
      detach();
      CHECK(count_hidden_views(SECRET_ZONE, ZONE_END) == 1 &&
            find_mappings(ATTACH_ZONE, SECRET_ZONE, NULL, 0) == 0);
      CHECK(round % 20 != 0 || !can_read(now));
      last = now;
    }
    CHECK(exposure().entropy_bits == (i == 0 ? 22 : 13) &&
          __builtin_popcountl(varying) >= exposure().entropy_bits);
    CHECK(nvpool_close(pool) == 0 && nvpool_destroy("pool") == 0);
  }
}

static bool can_use_keys(void) {
  const pid_t child = fork();
  if (child == 0) _exit(pkey_alloc(0, 0) > 0);
  int status = 0;
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  return status != 0 && !has_setting("NVTHREADS_KEYS", "0");
}

static char* attached;

static void use_in_handler(int signal_number) {
  (void)signal_number;
  pass_through_a_pipe(attached, 100);
  attached[200]++;
}

/* Signals and system calls go through handlers, for which the kernel resets the keys. */
static void a_key_locks_the_secret_place(void) {
  const bool has_keys = can_use_keys();
  create(MIB);
  CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = use_in_handler}, NULL) == 0);
  for (int round = 0; round < 8; round++) {
    attach(NVPOOL_READ_WRITE);
    attached = root(1000);
    CHECK(raise(SIGUSR1) == 0 && attached[200] == round + 1);
    pass_through_a_pipe(attached + 300, 100);
    detach();
    struct mapping found[2];
    const size_t count = find_mappings(SECRET_ZONE, ZONE_END, found, COUNT(found));
    CHECK(count == (has_alias() ? 2 : 1) && exposure().has_key == has_keys);
    for (size_t i = 0; i < count; i++) CHECK(can_read((void*)found[i].begin) == !has_keys);
  }
}

/* More than there are keys, and than stay mapped. */
static void many_pools(void) {
  enum { POOLS = 300 };
  static nvpool* all[POOLS];
  for (int round = 0; round < 3; round++) {
    for (int i = 0; i < POOLS; i++) {
      char name[16];
      snprintf(name, sizeof name, "%d", i);
      if (round == 0) CHECK((all[i] = nvpool_create(name, 1000)) != NULL);
      pool = all[i];
      attach(NVPOOL_READ_WRITE);
      CHECK((*(int*)root(sizeof(int)) += i) == (round + 1) * i);
      if (round != 1) detach();
    }
    for (int i = 0; round == 1 && i < POOLS; i++) CHECK(nvpool_detach(all[i]) == 0);
  }
}

static void read_only_and_never_executable(void) {
  create(MIB);
  attach(NVPOOL_READ_ONLY);
  CHECK_ERRNO(nvpool_root(pool, 64 * KIB) == NVPOOL_NULL, EACCES);
  CHECK_ERRNO(nvpool_alloc(pool, 1) == NVPOOL_NULL, EACCES);
  attach(NVPOOL_READ_WRITE);
  char* bytes = root(64 * KIB);
  CHECK(can_write(bytes) && !survives(call_byte, bytes));
  CHECK_ERRNO(mprotect(bytes - 16, PAGE, PROT_READ | PROT_EXEC) == -1, EACCES);
  detach();
  CHECK(root(64 * KIB) == bytes && *bytes == (char)0xc3 && !can_write(bytes) && !can_write(bytes + 2 * PAGE));
  CHECK_ERRNO(nvpool_free(nvpool_id_of(bytes)) == -1, EACCES);
  CHECK_ERRNO(getcwd(bytes, 4000) == NULL, EFAULT);
  detach();
  attach(NVPOOL_READ_ONLY);
  CHECK(!can_write(root(64 * KIB)));
}

static void* attach_as_asked(void* mode) { return attach((intptr_t)mode), root(8); }
static void* detach_as_asked(void* unused) { return detach(), unused; }

/* with_views/pools.c starts each in a view. */
#ifndef START_USER
#define START_USER(body, argument) start_thread(body, (uintptr_t)(argument))
#endif

static void counted_across_threads(void) {
  create(MIB);
  static struct agent holder;
  static struct agent guest;
  START_USER(serve_as_agent, new_agent(&holder));
  START_USER(serve_as_agent, new_agent(&guest));
  attach(NVPOOL_READ_WRITE);
  char* byte = root(8);
  CHECK(ask(&holder, attach_as_asked, (void*)NVPOOL_READ_ONLY) == byte && !ask(&holder, try_writing, byte));
  CHECK(ask(&guest, try_writing, byte) && *byte == (char)0xc3);
  detach();
  CHECK(can_read(byte) && !can_write(byte) && ask(&guest, try_reading, byte) &&
        !ask(&guest, try_writing, byte));
  ask(&holder, detach_as_asked, NULL);
  CHECK(!can_read(byte) && !ask(&guest, try_reading, byte) && !ask(&holder, try_reading, byte));
  CHECK(exposure().windows == 1);

  CHECK(pthread_join(START_USER(attach_as_asked, (void*)NVPOOL_READ_WRITE), (void**)&byte) == 0);
  CHECK(!can_read(byte) && nvpool_close(pool) == 0);
}

static atomic_long reads, reads_after_detach;
static atomic_bool is_detached;

static void spin_on(void* byte) {
  for (;; reads++) {
    const bool was_detached = is_detached;
    ++*(volatile char*)byte;
    reads_after_detach += was_detached;
  }
}
static void* spin_until_denied(void* byte) { return survives(spin_on, byte) ? byte : NULL; }

static void a_detach_reaches_a_spinning_guest(void) {
  create(MIB);
  for (int round = 0; round < 5; round++) {
    attach(NVPOOL_READ_WRITE);
    is_detached = false;
    reads = 0;
    const pthread_t thread = start_thread(spin_until_denied, (uintptr_t)root(8));
    while (reads < 1000) sched_yield();
    detach();
    is_detached = true;
    join_thread(thread);
  }
  CHECK(reads_after_detach == 0);
}

struct shared_count {
  pthread_mutex_t lock;
  long count;
};
enum { STEPS = 1500 };

static void* count_with_safepoints(void* unused) {
  attach(NVPOOL_READ_WRITE);
  for (int step = 0; step < STEPS; step++) {
    const struct shared_count* before = root(sizeof *before);
    const int moved = nvpool_safepoint(pool);
    struct shared_count* now = root(sizeof *now);
    CHECK(moved == (now != before) && pthread_mutex_lock(&now->lock) == 0);
    now->count++;
    CHECK(pthread_mutex_unlock(&now->lock) == 0);
    if (step % 10 == 0) usleep(100);
  }
  return unused;
}

static void* attach_briefly(void* unused) { return attach(NVPOOL_READ_ONLY), detach(), unused; }

static long microseconds_now(void) {
  struct timespec now;
  CHECK(clock_gettime(CLOCK_MONOTONIC, &now) == 0);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void a_bound_moves_the_pool(void) {
  const long start = microseconds_now();
  create(MIB);
  CHECK_ERRNO(nvpool_bound(pool, -1) == -1, EINVAL);
  CHECK_ERRNO(nvpool_safepoint(pool) == -1, EINVAL);
  attach(NVPOOL_READ_WRITE);
  /* The share counts from the pool's creation, so the window must outlast however long that took. */
  usleep(20000 + microseconds_now() - start);
  CHECK(nvpool_safepoint(pool) == 0 && exposure().longest >= 0.019 && exposure().share > 0.1 &&
        exposure().share <= 1);
  CHECK(nvpool_bound(pool, 0.002) == 0 && nvpool_safepoint(pool) == 1 && exposure().windows == 2);
  /* This thread reaches no safe point, and the other must not wait for ever. */
  usleep(3000);
  join_thread(start_thread(attach_briefly, 0));
  CHECK(exposure().overruns == 1 && exposure().windows == 2);
  detach();
  const double attached_before = exposure().attached;
  usleep(1000);
  CHECK(exposure().attached == attached_before && attached_before >= 0.022);

  const pthread_t threads[] = {start_thread(count_with_safepoints, 0),
                               start_thread(count_with_safepoints, 0)};
  join_thread(threads[0]), join_thread(threads[1]);
  CHECK(exposure().windows >= 4);
  attach(NVPOOL_READ_ONLY);
  CHECK(((struct shared_count*)root(sizeof(struct shared_count)))->count == 2 * STEPS);
}

static void abort_reaches_a_detached_pool(void) {
  create(MIB);
  attach(NVPOOL_READ_WRITE);
  fill_pattern(root(9000), 9000, 1);
  const nvpool_id kept = nvpool_alloc(pool, 40);
  nvbegin();
  memset(root(9000), 0, 9000);
  CHECK(nvpool_free(kept) == 0);
  detach();
  nvabort();
  attach(NVPOOL_READ_ONLY);
  CHECK(has_pattern(root(9000), 9000, 1) && nvpool_size(kept) == 40);
}

static pthread_barrier_t barrier;

static void* build_on_open_region(void* unused) {
  pthread_barrier_wait(&barrier);
  while (!is_detached) sched_yield();
  attach(NVPOOL_READ_WRITE);
  struct shared_count* shared = root(sizeof *shared);
  pthread_mutex_lock(&shared->lock);
  shared->count *= 2;
  pthread_mutex_unlock(&shared->lock);
  reads = 1;
  for (;;) pause();
  return unused;
}

/* The lock has another address by the time that the second thread takes it. */
static void dependence_follows_a_lock_that_moves(void) {
  if (nvcrashed()) {
    CHECK((pool = nvpool_open("pool")) != NULL);
    attach(NVPOOL_READ_ONLY);
    return CHECK(((struct shared_count*)root(sizeof(struct shared_count)))->count == 0);
  }
  create(MIB);
  CHECK(nvpool_root(pool, sizeof(struct shared_count)) != NVPOOL_NULL && nvsync() == 0);
  pthread_barrier_init(&barrier, NULL, 2);
  start_thread(build_on_open_region, 0);
  pthread_barrier_wait(&barrier);
  attach(NVPOOL_READ_WRITE);
  struct shared_count* shared = root(sizeof *shared);
  nvbegin();
  pthread_mutex_lock(&shared->lock);
  shared->count = 21;
  pthread_mutex_unlock(&shared->lock);
  detach();
  for (is_detached = true; reads == 0;) sched_yield();
  crash();
}

static void a_forked_child_has_a_copy(void) {
  create(MIB);
  attach(NVPOOL_READ_WRITE);
  const nvpool_id id = nvpool_root(pool, 9000);
  fill_pattern(nvpool_pointer(id), 9000, 3);
  const pid_t child = fork();
  if (child == 0) {
    CHECK(has_pattern(nvpool_pointer(id), 9000, 3) && can_write(nvpool_pointer(id)));
    CHECK_ERRNO(nvpool_detach(pool) == -1, EPERM);
    _exit(0);
  }
  expect_success_of(child);
  CHECK(has_pattern(nvpool_pointer(id), 9000, 3));
}

__attribute__((noinline)) void trespass(volatile char* byte) { *byte = 1; }

static char* kept;

static void one_window(void) {
  CHECK((pool = nvpool_create("sec\"rets", MIB)) != NULL);
  attach(NVPOOL_READ_WRITE);
  kept = root(8);
  printf("%p\n", (void*)kept);
  fflush(stdout);
  detach();
}

static void pointer_kept_across_a_detach(void) { one_window(), trespass(kept); }

static void id_of_a_detached_pool(void) { create(MIB), trespass(nvpool_pointer(nvpool_alloc(pool, 8))); }

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(ids_survive),
                                           CASE(objects),
                                           CASE(lifetimes),
                                           CASE(each_window_is_elsewhere),
                                           CASE(a_key_locks_the_secret_place),
                                           CASE(many_pools),
                                           CASE(read_only_and_never_executable),
                                           CASE(counted_across_threads),
                                           CASE(a_detach_reaches_a_spinning_guest),
                                           CASE(a_bound_moves_the_pool),
                                           CASE(abort_reaches_a_detached_pool),
                                           CASE(dependence_follows_a_lock_that_moves),
                                           CASE(a_forked_child_has_a_copy),
                                           CASE(one_window),
                                           CASE(pointer_kept_across_a_detach),
                                           CASE(id_of_a_detached_pool)};
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
