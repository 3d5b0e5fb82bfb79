/* Bugs in persistent memory for the tools to find, and a correct program in which they must find none. */
#include <nvthreads.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "../support/check.h"

/* Prints the place that a report must name. It avoids stdio, whose lock would order the threads. */
#define PLANTED(statement) (announce(__LINE__), statement)

static void announce(int line) {
  char text[32];
  const int length = snprintf(text, sizeof text, "bugs.c:%d\n", line);
  syscall(SYS_write, STDOUT_FILENO, text, length);
}

enum { SIZE = 20, WORKERS = 3, ROUNDS = 200 };

struct root {
  volatile char* live;
  volatile char* freed;
  volatile char* large;
  pthread_mutex_t locks[2];
  volatile long counter;
};

static volatile size_t past_the_end = SIZE;
static volatile char sink;

static struct root* root(void) { return nvmalloc(sizeof(struct root), "root"); }

static void prepare(void) {
  root()->live = nvmalloc(SIZE, NULL);
  root()->freed = nvmalloc(SIZE, NULL);
  root()->large = nvmalloc(MIB, NULL);
  nvfree((void*)root()->freed);
}

static void use_after_free(void) {
  volatile char* block = nvmalloc(SIZE, NULL);
  PLANTED(nvfree((void*)block));
  CHECK(nvmalloc(SIZE, NULL) != NULL);
  PLANTED(sink = block[4]);
}

static void overflow(void) {
  volatile char* block = nvmalloc(SIZE, "text");
  PLANTED(sink = block[past_the_end]);
}

static void overflow_by_nvrecover(void) {
  char* block = nvmalloc(SIZE, NULL);
  CHECK(nvmalloc(SIZE + 1, "text") != NULL);
  PLANTED(CHECK(nvrecover(block, SIZE + 1, "text") == NULL));
}

static void use_after_earlier_free(void) { PLANTED(sink = root()->freed[4]); }
static void overflow_of_earlier_block(void) { PLANTED(sink = root()->live[past_the_end]); }
static void overflow_of_earlier_large_block(void) { PLANTED(sink = root()->large[MIB]); }

static void every_bad_read(void) {
  overflow();
  use_after_earlier_free();
  overflow_of_earlier_block();
  overflow_of_earlier_large_block();
}

/* It orders the threads, in a way that is no synchronisation. */
static atomic_int stage;
static void reach(int next) { atomic_store_explicit(&stage, next, memory_order_relaxed); }
static void await(int wanted) {
  while (atomic_load_explicit(&stage, memory_order_relaxed) < wanted) sched_yield();
}

/* None of this may count as synchronising with another thread that does the same. */
static void use_the_library(pthread_mutex_t* own_lock) {
  pthread_mutex_lock(own_lock);
  nvfree(nvmalloc(SIZE, NULL));
  pthread_mutex_unlock(own_lock);
  nvbegin();
  nvend();
  CHECK(nvlookup("root") != NULL && nvsync() == 0);
}

static void* write_first(void* unused) {
  PLANTED(root()->counter = 1);
  use_the_library(&root()->locks[0]);
  reach(1);
  await(2);
  return unused;
}

static void race(void) {
  root();
  const pthread_t thread = start_thread(write_first, 0);
  await(1);
  use_the_library(&root()->locks[1]);
  PLANTED(root()->counter = 2);
  reach(2);
  join_thread(thread);
}

static void* read_first(void* block) {
  PLANTED(CHECK(*(volatile char*)block == 0));
  reach(1);
  await(2);
  return NULL;
}

static void race_with_free(void) {
  void* block = nvmalloc(SIZE, NULL);
  const pthread_t thread = start_thread(read_first, (uintptr_t)block);
  await(1);
  PLANTED(nvfree(block));
  reach(2);
  join_thread(thread);
}

struct node {
  struct node* next;
  long value;
};

struct shared {
  pthread_mutex_t mutex;
  pthread_cond_t filled;
  struct node* queue;
  pthread_rwlock_t table_lock;
  long* table;
  size_t table_size;
  pthread_spinlock_t spin;
  long spun;
  sem_t turn;
  long turns;
  pthread_once_t once;
  long runs;
  atomic_long published;
  long messages[WORKERS];
  void* volatile_block;
};

static struct shared* shared;
static int onces;

static void count_run(void) {
  shared->runs++;
  onces++;
}

static void pass_node(long value) {
  struct node* node = nvmalloc(sizeof *node, NULL);
  node->value = value;
  pthread_mutex_lock(&shared->mutex);
  node->next = shared->queue;
  shared->queue = node;
  pthread_cond_signal(&shared->filled);
  pthread_mutex_unlock(&shared->mutex);
}

static void take_node(void) {
  pthread_mutex_lock(&shared->mutex);
  while (shared->queue == NULL) pthread_cond_wait(&shared->filled, &shared->mutex);
  struct node* node = shared->queue;
  shared->queue = node->next;
  pthread_mutex_unlock(&shared->mutex);
  CHECK(node->value < ROUNDS);
  nvfree(node);
}

/* They are too large to be kept from reuse for long, so they pass between threads that share no lock. */
static void reuse_large_blocks(void) {
  for (int i = 0; i < 3; i++) {
    char* block = nvmalloc(40 * MIB, NULL);
    block[0] = block[40 * MIB - 1] = 1;
    nvfree(block);
  }
}

static void* work(void* number) {
  reuse_large_blocks();
  pthread_once(&shared->once, count_run);
  CHECK(onces == 1);
  for (long round = 0; round < ROUNDS; round++) {
    pass_node(round);
    pthread_rwlock_wrlock(&shared->table_lock);
    shared->table = nvrealloc(shared->table, ++shared->table_size * sizeof(long));
    shared->table[shared->table_size - 1] = round;
    pthread_rwlock_unlock(&shared->table_lock);
    pthread_spin_lock(&shared->spin);
    shared->spun++;
    pthread_spin_unlock(&shared->spin);
    sem_wait(&shared->turn);
    shared->turns++;
    sem_post(&shared->turn);
  }
  CHECK(nvsync() == 0);
  shared->messages[(uintptr_t)number] = shared->runs;
  atomic_fetch_add_explicit(&shared->published, 1, memory_order_release);
  return NULL;
}

static void* publish_by_name(void* unused) {
  long* object = nvmalloc(sizeof *object, NULL);
  *object = 7;
  CHECK(nvname(object, sizeof *object, "a name that is too long to lie in the record of its object", 0) == 0);
  return unused;
}

static void find_by_name(void) {
  const pthread_t thread = start_thread(publish_by_name, 0);
  long* object = NULL;
  while ((object = nvlookup("a name that is too long to lie in the record of its object")) == NULL)
    sched_yield();
  CHECK(*object == 7);
  join_thread(thread);
  nvfree(object);
}

/* Prints how often it has run on the store. */
static void correct(void) {
  shared = nvmalloc(sizeof *shared, "shared");
  if (shared->runs == 0)
    CHECK(pthread_spin_init(&shared->spin, 0) == 0 && sem_init(&shared->turn, 0, 1) == 0);
  shared->volatile_block = malloc(SIZE);
  shared->published = 0;
  find_by_name();
  pthread_t workers[WORKERS];
  for (int i = 0; i < WORKERS; i++) workers[i] = start_thread(work, i);
  for (int i = 0; i < WORKERS * ROUNDS; i++) take_node();
  while (atomic_load_explicit(&shared->published, memory_order_acquire) != WORKERS) usleep(1000);
  for (int i = 0; i < WORKERS; i++) CHECK(shared->messages[i] == shared->runs);
  for (int i = 0; i < WORKERS; i++) join_thread(workers[i]);
  const long rounds = shared->runs * WORKERS * ROUNDS;
  CHECK(shared->spun == rounds && shared->turns == rounds && (long)shared->table_size == rounds);
  CHECK(!nvcrashed());
  printf("%ld\n", shared->runs);
}

static void outgrow(void) {
  CHECK(nvmalloc(900 * MIB, NULL) != NULL);
  CHECK_ERRNO(nvmalloc(200 * MIB, NULL) == NULL, ENOMEM);
  CHECK(nvmalloc(100 * MIB, NULL) != NULL);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(prepare),
                                           CASE(use_after_free),
                                           CASE(overflow),
                                           CASE(overflow_by_nvrecover),
                                           CASE(use_after_earlier_free),
                                           CASE(overflow_of_earlier_block),
                                           CASE(overflow_of_earlier_large_block),
                                           CASE(race),
                                           CASE(race_with_free),
                                           CASE(correct),
                                           CASE(outgrow),
                                           CASE(every_bad_read)};
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
