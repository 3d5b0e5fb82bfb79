/* Writes, and verifies, a store that uses every part of the format. tests/fixtures holds one for each format.
 *
 *   keepsake write    with NVTHREADS_LOG_SIZE=64K; ends by killing itself
 *   keepsake verify
 *
 * What verify expects must never change: later versions run it on the stores of earlier ones.
 */
#include <nvthreads.h>
#include <sched.h>
#include <stdatomic.h>

#include "../support/check.h"

#define LONG_NAME "a name of more bytes than its record has room for, with é and 名"

struct node {
  struct node* next;
  uint64_t number;
};

struct root {
  pthread_mutex_t lock; /* Recursive. */
  struct node* list;
  char* sparse;
  uint64_t churn, in_image, in_log;
};

static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER, inner = PTHREAD_MUTEX_INITIALIZER;
static uint64_t* halves;
static atomic_int published, may_end;

/* The first thread's region ends after its record has been set aside, and the second's never does. */
static void* hold_region(void* which) {
  static pthread_mutex_t own[2];
  nvbegin();
  pthread_mutex_lock(&own[(uintptr_t)which]);
  halves[(uintptr_t)which] = 77;
  pthread_mutex_unlock(&own[(uintptr_t)which]);
  for (published++; which || !may_end;) sched_yield();
  nvend();
  return NULL;
}

static struct root* make_objects(void) {
  struct root* root = nvmalloc_versioned(sizeof *root, "root", 3);
  pthread_mutexattr_t recursive;
  CHECK(root && pthread_mutexattr_init(&recursive) == 0 &&
        pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE) == 0);
  CHECK(pthread_mutex_init(&root->lock, &recursive) == 0);
  for (uint64_t number = 1; number <= 10; number++) {
    struct node* node = nvmalloc(number * 16, NULL);
    *node = (struct node){root->list, number};
    root->list = node;
  }
  CHECK((root->sparse = nvmalloc(MIB, "sparse")) && (halves = nvmalloc(16, "halves")));
  fill_pattern(root->sparse + MIB / 2, 5000, 1);
  fill_pattern(nvmalloc(100, LONG_NAME), 100, 2);
  nvfree(nvmalloc(8, "gone"));
  root->in_image = 1;
  return root;
}

static void write_store(void) {
  struct root* root = make_objects();
  CHECK(nvsync() == 0);
  const pthread_t first = start_thread(hold_region, 0);
  start_thread(hold_region, 1);
  while (published < 2) sched_yield();
  struct nvstats stats;
  for (uint64_t before = 0; nvstats(&stats) == 0 && stats.log_bytes >= before; before = stats.log_bytes) {
    pthread_mutex_lock(&outer);
    root->churn++;
    pthread_mutex_unlock(&outer);
    CHECK(nvsync() == 0);
    usleep(10000);
  }
  may_end = 1;
  join_thread(first);
  pthread_mutex_lock(&outer);
  pthread_mutex_lock(&inner);
  root->in_log = 2;
  pthread_mutex_unlock(&inner);
  fill_pattern(nvmalloc(200, "late"), 200, 3);
  pthread_mutex_unlock(&outer);
  CHECK(nvsync() == 0);
  crash();
}

static void verify_store(void) {
  struct root* root = nvlookup_versioned("root", 3);
  CHECK(root && nvcrashed() && root->in_image == 1 && root->in_log == 2);
  CHECK(pthread_mutex_lock(&root->lock) == 0 && pthread_mutex_trylock(&root->lock) == 0);
  uint64_t number = 10;
  for (const struct node* node = root->list; node; node = node->next) CHECK(node->number == number--);
  CHECK(number == 0 && root->sparse == nvlookup("sparse"));
  CHECK(is_zero(root->sparse, MIB / 2) && has_pattern(root->sparse + MIB / 2, 5000, 1));
  CHECK(is_zero(root->sparse + MIB / 2 + 5000, MIB / 2 - 5000));
  CHECK(has_pattern(nvmalloc(100, LONG_NAME), 100, 2) && has_pattern(nvmalloc(200, "late"), 200, 3));
  CHECK((halves = nvlookup("halves")) && halves[0] == 77 && halves[1] == 0 && !nvlookup("gone"));
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {{"write", write_store}, {"verify", verify_store}};
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
