/* Spaces through petamem.h. A case that crashes checks, when it is run again, what has survived. */
#include <aio.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "mappings.h"

static char** arguments;

static void* named(const char* name, int space, size_t size) {
  void* object = NULL;
  CHECK(petamem_recover_var(name, space, size, &object) == 0);
  return object;
}

static void two_hundred_terabytes(void) {
  enum { SPACES = 200 };
  static const size_t offsets[] = {0, 5 * GIB + 8, TIB / 2, TIB - 8};
  int* ids = NULL;
  if (!petamem_crashed()) {
    CHECK(petamem_main_init() == 0);
    for (uint64_t i = 1; i <= SPACES; i++) {
      CHECK(petamem_create() == (int)i);
      go_to(i);
      char* block = petamem_malloc("vast", i, TIB);
      CHECK(block != NULL);
      for (size_t k = 0; k < COUNT(offsets); k++) *(uint64_t*)(block + offsets[k]) = scramble(i * 10 + k);
    }
    go_to(77);
    CHECK(petamem_persist() == 0);
    nvbegin();
    for (int i = 1; i <= SPACES; i += 9) go_to(i), *(uint64_t*)named("vast", i, TIB) = 0;
    crash();
  }
  CHECK(petamem_recover(&ids) == SPACES + 1 && petamem_get_id() == 77);
  const char* block = named("vast", 1, TIB);
  for (uint64_t i = 1; i <= SPACES; i++) {
    CHECK(ids[i] == (int)i && named("vast", i, TIB) == block);
    go_to(i);
    for (size_t k = 0; k < COUNT(offsets); k++)
      CHECK(*(uint64_t*)(block + offsets[k]) == scramble(i * 10 + k));
    CHECK(block[GIB] == 0);
  }
  free(ids);
}

static pthread_barrier_t barrier;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long* counter;
enum { ROUNDS = 300 };

static void* count_in_own_space(void* space) {
  CHECK(petamem_get_id() == 0);
  go_to((intptr_t)space);
  for (long round = 0; round < ROUNDS; round++) {
    CHECK(*counter == round * (intptr_t)space);
    *counter += (intptr_t)space;
    pthread_barrier_wait(&barrier);
    go_to(0);
    pthread_mutex_lock(&lock);
    ++*counter;
    pthread_mutex_unlock(&lock);
    go_to((intptr_t)space);
  }
  return NULL;
}

static void* report_space(void* unused) { return (char*)unused + petamem_get_id() + *counter; }

static void threads_in_two_spaces(void) {
  CHECK(petamem_main_init() == 0 && petamem_create() == 1 && petamem_create() == 2);
  counter = petamem_malloc("counter", 0, sizeof *counter);
  for (int space = 1; space <= 2; space++)
    CHECK(petamem_malloc("counter", space, sizeof *counter) == counter);
  pthread_barrier_init(&barrier, NULL, 2);
  const pthread_t threads[] = {start_thread(count_in_own_space, 1), start_thread(count_in_own_space, 2)};
  join_thread(threads[0]), join_thread(threads[1]);
  CHECK(*counter == 2 * ROUNDS);
  /* These reuse the processes of threads that were in other spaces. */
  for (intptr_t space = 2; space >= 1; space--) {
    void* reported = NULL;
    go_to(space);
    CHECK(pthread_join(start_thread(report_space, 0), &reported) == 0 &&
          (intptr_t)reported == space + ROUNDS * space);
  }
}

static size_t resident_pages(const void* memory, size_t size) {
  size_t count = 0;
  FILE* pagemap = fopen("/proc/thread-self/pagemap", "r");
  CHECK(pagemap != NULL && fseek(pagemap, (uintptr_t)memory / PAGE * 8, SEEK_SET) == 0);
  for (uint64_t entry, left = size / PAGE; left-- > 0 && fread(&entry, 8, 1, pagemap) == 1;)
    count += entry >> 63;
  fclose(pagemap);
  return count;
}

/* Writing splits the view, and so does loading a part of it, or growing it. */
static void a_single_mapping_moves(void) {
  const size_t size = 16 * MIB;
  const bool is_stored = petamem_crashed();
  CHECK(petamem_main_init() == 0 && (is_stored || petamem_create() == 1));
  char* block = petamem_malloc("block", 1, size);
  char* far = (char*)petamem_malloc("far", 1, 100 * GIB) + 99 * GIB;
  for (int round = 0; round < 4; round++) {
    go_to(1);
    if (!is_stored && round == 0) memset(block, 1, size), CHECK(petamem_persist() == 0);
    for (size_t offset = 0; offset < size; offset += 5 * MIB + round * PAGE) CHECK(++block[offset] > 1);
    if (round == 1) *far = 1;
    for (size_t offset = 0; round == 2 && offset < size; offset += PAGE) CHECK(block[offset] != 0);
    if (round == 3) CHECK(resident_pages(block, size) > size / PAGE * 9 / 10);
    /* A store that is noted opens no page. */
    if (has_setting("NVTHREADS_PAGES", "tracked")) CHECK(getcwd(block + 1, PAGE - 1) != NULL);
    CHECK(is_volatile() || find_mappings(WINDOW, HIDDEN_ZONE, NULL, 0) > 1);
    const size_t before = count_hidden_views(HIDDEN_ZONE, ATTACH_ZONE);
    CHECK(petamem_main_finalize() == 0 && find_mappings(WINDOW, HIDDEN_ZONE, NULL, 0) == 0);
    CHECK(count_hidden_views(HIDDEN_ZONE, ATTACH_ZONE) == before + 1);
  }
  if (!is_stored && !is_volatile()) crash();
}

static void many_spaces_in_turn(void) {
  enum { SPACES = 600 };
  int* value = NULL;
  for (int space = 1; space <= SPACES; space++) {
    CHECK(petamem_create() == space && (value = petamem_malloc(NULL, space, sizeof *value)));
    go_to(space);
    *value = space;
  }
  for (int space = 1; space <= SPACES; space++) go_to(space), CHECK(*value == space);
  CHECK(count_hidden_views(HIDDEN_ZONE, ATTACH_ZONE) <= 256);
}

static void abort_reaches_every_space(void) {
  if (petamem_crashed()) {
    go_to(1);
    return CHECK(has_pattern(named("kept", 1, 3 * PAGE), 3 * PAGE, 1));
  }
  CHECK(petamem_main_init() == 0 && petamem_create() == 1 && petamem_create() == 2);
  char* kept = NULL;
  for (int space = 1; space <= 2; space++)
    go_to(space), fill_pattern(kept = petamem_malloc("kept", space, 3 * PAGE), 3 * PAGE, space);
  nvbegin();
  go_to(1);
  memset(kept, 9, 2 * PAGE);
  nvwrite(kept + 2 * PAGE, "declared", 8);
  void* made = petamem_malloc("made", 1, 5000);
  CHECK(made != NULL && petamem_free("kept", kept) == 0 && petamem_create() == 3);
  go_to(2);
  kept[7] = 0;
  nvabort();
  CHECK(has_pattern(kept, 3 * PAGE, 2));
  go_to(1);
  CHECK(has_pattern(named("kept", 1, 3 * PAGE), 3 * PAGE, 1));
  CHECK_ERRNO(petamem_recover_var("made", 1, 1, &made) == -1, ENOENT);
  CHECK_ERRNO(petamem_switch_ams(1, 3) == -1, EINVAL);
  CHECK(petamem_malloc(NULL, 1, 5000) == made && petamem_persist() == 0);
  crash();
}

static atomic_int stage;

static void await_stage(int wanted) {
  while (stage < wanted) sched_yield();
}

static void* stand_by(void* pool) {
  await_stage(1);
  CHECK(nvpool_root(pool, 8) != NVPOOL_NULL && nvpool_destroy("unrelated") == 0);
  for (stage = 2; stage == 2;) {
  }
  return NULL;
}

static void abort_unmakes_and_minds_no_bystander(void) {
  nvbegin();
  char* byte = petamem_malloc(NULL, petamem_get_id(), 1);
  nvpool* pool = nvpool_create("pool", MIB);
  CHECK(nvpool_attach(pool, NVPOOL_READ_WRITE) == 0);
  nvabort();
  CHECK(!can_read(byte) && petamem_get_id() == 1 && petamem_recover(NULL) == 1);
  CHECK_ERRNO(nvpool_attach(pool, NVPOOL_READ_WRITE) == -1, EINVAL);

  CHECK((pool = nvpool_create("pool", MIB)) != NULL && nvpool_root(pool, 8) != NVPOOL_NULL);
  CHECK(nvpool_close(nvpool_create("unrelated", MIB)) == 0 && nvsync() == 0);
  const pthread_t thread = start_thread(stand_by, (uintptr_t)pool);
  nvbegin();
  CHECK(nvpool_alloc(pool, 8) != NVPOOL_NULL);
  for (stage = 1; stage == 1;) {
  }
  nvabort();
  stage = 3;
  join_thread(thread);
}

struct pair {
  pthread_mutex_t lock;
  int first, second;
};
static struct pair* pair;

static void* hold_the_lock_in(void* space) {
  await_stage((int)(intptr_t)space - 1);
  go_to((intptr_t)space);
  pthread_mutex_lock(&pair->lock);
  pair->first = 1;
  for (stage++;;) pause();
  return NULL;
}

/* Ending the wrong thread's region would commit the first space's half of a pair. */
static void an_unlock_is_credited_within_its_space(void) {
  const bool is_stored = petamem_crashed();
  CHECK(petamem_main_init() == 0);
  for (int space = 1; space <= 2 && !is_stored; space++) CHECK(petamem_create() == space);
  CHECK((pair = petamem_malloc("pair", 1, sizeof *pair)) == petamem_malloc("pair", 2, sizeof *pair));
  if (is_stored) return go_to(1), CHECK(pair->first == 0);
  CHECK(petamem_persist() == 0);
  start_thread(hold_the_lock_in, 1), start_thread(hold_the_lock_in, 2);
  await_stage(2);
  go_to(2);
  CHECK(pthread_mutex_unlock(&pair->lock) == 0);
  /* Only this space's lock comes to be ignored. */
  nvignore(&pair->lock);
  CHECK(pthread_mutex_lock(&pair->lock) == 0 && (nvsync() == 0 || errno == EBUSY));
  go_to(0);
  CHECK(petamem_malloc(NULL, 0, sizeof *pair) == pair && pthread_mutex_lock(&pair->lock) == 0);
  CHECK_ERRNO(nvsync() == -1, EDEADLK);
  /* Time for a wrongly ended region to be committed. A correct run does not depend on it. */
  usleep(50000);
  crash();
}

static void* lock_and_exit(void* mutex) { return pthread_mutex_lock(mutex), NULL; }

static void a_robust_lock_outlives_its_owner(void) {
  pthread_mutex_t* mutex = petamem_malloc(NULL, petamem_main_init(), sizeof *mutex);
  pthread_mutexattr_t robust;
  CHECK(pthread_mutexattr_init(&robust) == 0 &&
        pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST) == 0);
  CHECK(pthread_mutex_init(mutex, &robust) == 0);
  join_thread(start_thread(lock_and_exit, (uintptr_t)mutex));
  CHECK(pthread_mutex_trylock(mutex) == EOWNERDEAD && pthread_mutex_unlock(mutex) == 0);
}

static void asynchronous_read(void) {
  aio_read(&(struct aiocb){.aio_buf = petamem_malloc(NULL, petamem_main_init(), 8), .aio_nbytes = 8});
}

/* The test limits the addresses to 96 GiB. */
static void within_a_limit(void) {
  for (int round = 0; round < 20; round++) {
    go_to(petamem_create());
    *(char*)petamem_malloc("byte", petamem_get_id(), 1) = 1;
  }
  CHECK_ERRNO(nvpool_attach(nvpool_create("vast", 200 * GIB), NVPOOL_READ_WRITE) == -1, ENOMEM);
  const char* byte = named("byte", petamem_get_id(), 1);
  const pid_t child = *byte == 1 ? fork() : -1;
  if (child == 0) _exit(*byte != 1);
  expect_success_of(child);
}

static void names_and_blocks(void) {
  const int space = petamem_main_init();
  char* first = petamem_malloc("first", space, 100);
  void* found = NULL;
  CHECK(first != NULL && (uintptr_t)first % 16 == 0 && petamem_malloc("first", space, 100) == first);
  CHECK_ERRNO(petamem_malloc("first", space, 101) == NULL, EEXIST);
  CHECK_ERRNO(petamem_recover_var("first", space, 101, &found) == -1, EINVAL);
  CHECK(named("first", space, 50) == first && nvlookup("first") == NULL);
  size_t cursor = 0;
  struct nvobject listed;
  CHECK(nvlist(&cursor, &listed) == 0);

  /* The name lies in the space that the call leaves. */
  const int other = petamem_create();
  strcpy(first, "second");
  CHECK(petamem_malloc(first, other, 8) == named("second", other, 8) && petamem_get_id() == space);

  char* unnamed = petamem_malloc(NULL, space, 100);
  CHECK_ERRNO(petamem_free("first", unnamed) == -1, EINVAL);
  CHECK_ERRNO(petamem_free(NULL, unnamed + 16) == -1, EINVAL);
  CHECK_ERRNO(petamem_free("second", NULL) == -1, ENOENT);
  CHECK(petamem_free(NULL, first) == 0 && petamem_free(NULL, unnamed) == 0 && petamem_free(NULL, NULL) == 0);
  CHECK_ERRNO(petamem_free(NULL, unnamed) == -1, EINVAL);
  CHECK_ERRNO(petamem_recover_var("first", space, 0, &found) == -1, ENOENT);
  CHECK(petamem_malloc("again", space, 100) == first && is_zero(first, 100) &&
        petamem_free("again", NULL) == 0);

  char* vast = petamem_malloc(NULL, space, TIB);
  vast[0] = vast[TIB / 3] = vast[TIB - 1] = 1;
  CHECK_ERRNO(petamem_malloc(NULL, space, TIB) == NULL, ENOMEM);
  CHECK(petamem_free(NULL, vast) == 0 && petamem_malloc(NULL, space, TIB) == vast);
  CHECK(vast[0] == 0 && vast[TIB / 3] == 0 && vast[TIB - 1] == 0);
}

static void bad_arguments(void) {
  static char long_name[PETAMEM_NAME_MAX + 2];
  memset(long_name, 'n', PETAMEM_NAME_MAX);
  const int space = petamem_get_id();
  CHECK(petamem_malloc(long_name, space, 1) != NULL);
  long_name[PETAMEM_NAME_MAX] = 'n';
  CHECK_ERRNO(petamem_malloc(long_name, space, 1) == NULL, ENAMETOOLONG);
  CHECK_ERRNO(petamem_malloc("", space, 1) == NULL, EINVAL);
  CHECK_ERRNO(petamem_malloc(NULL, space, SIZE_MAX) == NULL, ENOMEM);
  static const int absent[] = {-1, 9, 1 << 20, INT32_MAX};
  for (size_t i = 0; i < COUNT(absent); i++) {
    CHECK_ERRNO(petamem_switch_ams(space, absent[i]) == -1, EINVAL);
    CHECK_ERRNO(petamem_switch_ams(absent[i], space) == -1, EINVAL);
    CHECK_ERRNO(petamem_malloc("x", absent[i], 1) == NULL, EINVAL);
    CHECK_ERRNO(petamem_kill(absent[i]) == -1, EINVAL);
    CHECK_ERRNO(petamem_grant(absent[i], "/bin/sh") == -1, EINVAL);
  }
  CHECK_ERRNO(petamem_grant(space, "/no/such/program") == -1, ENOENT);
  char* page = petamem_malloc(NULL, space, 64 * KIB);
  CHECK_ERRNO(mprotect(page, PAGE, PROT_READ | PROT_EXEC) == -1, EACCES);
  CHECK(petamem_main_finalize() == 0 && !can_read(page));
}

static void* stay(void* space) {
  go_to((intptr_t)space);
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  return NULL;
}

static void killing(void) {
  const int home = petamem_main_init();
  pthread_barrier_init(&barrier, NULL, 2);
  for (int round = 0; round < 3; round++) {
    const int space = petamem_create();
    char* block = petamem_malloc("block", space, 4 * MIB);
    go_to(space);
    CHECK(is_zero(block, 4 * MIB));
    memset(block, 0xee, 4 * MIB);
    CHECK_ERRNO(petamem_kill(space) == -1, EBUSY);
    CHECK_ERRNO(petamem_kill(home) == -1, EBUSY);
    go_to(home);
    const pthread_t thread = start_thread(stay, space);
    pthread_barrier_wait(&barrier);
    CHECK_ERRNO(petamem_kill(space) == -1, EBUSY);
    pthread_barrier_wait(&barrier);
    join_thread(thread);
    nvbegin();
    CHECK_ERRNO(petamem_kill(space) == -1, EDEADLK);
    nvend();
    CHECK(petamem_persist() == 0 && petamem_kill(space) == 0);
    CHECK_ERRNO(petamem_switch_ams(home, space) == -1, EINVAL);
  }
  CHECK(petamem_recover(NULL) == 1);
}

/* The first leaves 8 MiB in the store, and the other two take it away. */
static void fill(void) {
  if (petamem_recover(NULL) == 1) CHECK(petamem_create() == 1);
  go_to(1);
  memset(petamem_malloc("filling", 1, 8 * MIB), 1, 8 * MIB);
}
static void kill_filled(void) { CHECK(petamem_main_init() == 0 && petamem_kill(1) == 0); }
static void free_filling(void) {
  go_to(1), CHECK(petamem_free("filling", NULL) == 0 && petamem_persist() == 0);
}

static void the_kernel_reaches_it(void) {
  const bool is_stored = petamem_crashed();
  char* block = petamem_malloc("block", petamem_main_init(), 8 * MIB);
  if (!is_stored) memset(block, 3, 8 * MIB);
  for (int round = 0; round < 8; round++) {
    char* buffer = block + round * MIB + 250 * KIB + 1;
    if (is_stored) CHECK(write(STDOUT_FILENO, buffer, 1) == 1 && has_pattern(buffer, 30000, 77));
    pass_through_a_pipe(buffer, 30000);
  }
  CHECK(petamem_persist() == 0);
  if (!is_stored && !is_volatile()) crash();
}

/* Each lock is held in one space while its twin at the same address is taken in the other. */
static void locks_belong_to_their_space(void) {
  const bool is_stored = petamem_crashed();
  CHECK(petamem_main_init() == 0 && (is_stored || petamem_create() == 1));
  pthread_mutex_t* mutex = petamem_malloc("mutex", 0, sizeof *mutex);
  CHECK(petamem_malloc("mutex", 1, sizeof *mutex) == mutex && petamem_persist() == 0);
  CHECK(pthread_mutex_trylock(mutex) == 0);
  CHECK(pthread_mutex_trylock(mutex) == EBUSY);
  go_to(1);
  CHECK(pthread_mutex_trylock(mutex) == 0);
  if (!is_stored && !is_volatile()) crash();
}

static void a_forked_child_has_a_copy(void) {
  const bool is_stored = petamem_crashed();
  char* block = petamem_malloc("block", petamem_main_init(), 4 * MIB);
  pthread_mutex_t* mutex = petamem_malloc("mutex", 0, sizeof *mutex);
  if (!is_stored) fill_pattern(block, 4 * MIB, 5);
  CHECK(pthread_mutex_lock(mutex) == 0);
  const pid_t child = fork();
  if (child == 0) {
    CHECK(has_pattern(block, 4 * MIB, 5) && pthread_mutex_trylock(mutex) == EBUSY);
    memset(block, 0, 4 * MIB);
    CHECK_ERRNO(petamem_create() == -1, EPERM);
    join_thread(start_thread(try_reading, (uintptr_t)block));
    _exit(0);
  }
  expect_success_of(child);
  CHECK(pthread_mutex_unlock(mutex) == 0 && has_pattern(block, 4 * MIB, 5) && petamem_persist() == 0);
  if (!is_stored && !is_volatile()) crash();
}

/* More parts than the kernel allows mappings, one time written and the next read. */
static void scattered_use(void) {
  enum { PARTS = 40000 };
  const bool is_dense = has_setting("NVTEST_SOAK", "1");
  const bool is_stored = petamem_crashed();
  char* block = petamem_malloc("block", petamem_main_init(), (size_t)PARTS * 2 * MIB);
  for (size_t i = 0; i < PARTS; i++) {
    if (!is_stored && (is_dense || i % 400 == 0)) block[i * 2 * MIB] = 1;
    CHECK(block[i * 2 * MIB] == (is_dense || i % 400 == 0));
  }
  CHECK(petamem_persist() == 0);
  if (!is_stored) crash();
}

struct node {
  struct node* next;
  int value;
};

/* The test runs these two as different executables. */
static void producer(void) {
  const int given = petamem_create();
  const int withheld = petamem_create();
  go_to(given);
  struct node** link = petamem_malloc("list", given, sizeof *link);
  for (int value = 1; value <= 100; value++, link = &(*link)->next)
    (*link = petamem_malloc(NULL, given, sizeof **link))->value = value;
  CHECK(petamem_grant(given, arguments[2]) == 0 && petamem_main_finalize() == 0);
  printf("%d %d\n", given, withheld);
}

static void consumer(void) {
  int given = 0;
  int withheld = 0;
  int sum = 0;
  int* ids = NULL;
  CHECK(scanf("%d %d ", &given, &withheld) == 2 && getchar() == EOF);
  const int home = petamem_main_init();
  CHECK(home > withheld && petamem_recover(&ids) == 2 && ids[0] == given && ids[1] == home);
  CHECK_ERRNO(petamem_switch_ams(home, withheld) == -1, EACCES);
  CHECK_ERRNO(petamem_malloc("x", withheld, 1) == NULL, EACCES);
  CHECK_ERRNO(petamem_kill(given) == -1, EPERM);
  CHECK_ERRNO(petamem_grant(given, "/bin/sh") == -1, EPERM);
  go_to(given);
  for (const struct node* node = *(struct node**)named("list", given, 8); node; node = node->next)
    sum += node->value;
  printf("%d\n", sum);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(two_hundred_terabytes),
                                           CASE(threads_in_two_spaces),
                                           CASE(a_single_mapping_moves),
                                           CASE(many_spaces_in_turn),
                                           CASE(abort_reaches_every_space),
                                           CASE(abort_unmakes_and_minds_no_bystander),
                                           CASE(an_unlock_is_credited_within_its_space),
                                           CASE(a_robust_lock_outlives_its_owner),
                                           CASE(asynchronous_read),
                                           CASE(within_a_limit),
                                           CASE(names_and_blocks),
                                           CASE(bad_arguments),
                                           CASE(killing),
                                           CASE(fill),
                                           CASE(kill_filled),
                                           CASE(free_filling),
                                           CASE(the_kernel_reaches_it),
                                           CASE(locks_belong_to_their_space),
                                           CASE(a_forked_child_has_a_copy),
                                           CASE(scattered_use),
                                           CASE(producer),
                                           CASE(consumer)};
  arguments = argv;
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
