/* Takes numbered steps over a table, whose contents follow from the number of steps. Each argument is an
 * order, and after "-" so is each word of standard input.
 *
 *   N         takes that many steps
 *   sync      prints "durable N" once all the steps so far are
 *   churn     keeps doing both, on another thread, until the next order
 *   stall     leaves a region open for ever, whose records come to be held
 *   leak      allocates a block that nothing reaches
 *   verify    checks the table, and prints "verified N"
 *   crash     is killed
 *   exec      becomes a new run, with the orders that follow
 */
#include <nvthreads.h>
#include <stdatomic.h>

#include "../support/check.h"

enum { CELLS = 96 * PAGE / sizeof(uint64_t), RUN = 24 };

static pthread_mutex_t lock;
static uint64_t *steps, *table;
static atomic_bool churning;

static void apply(uint64_t* cells, uint64_t step) {
  for (uint64_t i = 0; i < RUN; i++) cells[(scramble(step) + i) % CELLS] += scramble(step + i);
}

static void take_steps(long count) {
  for (; count > 0; count--) {
    pthread_mutex_lock(&lock);
    apply(table, ++*steps);
    pthread_mutex_unlock(&lock);
  }
}

static void make_durable(void) {
  CHECK(nvsync() == 0);
  dprintf(STDOUT_FILENO, "durable %lu\n", *steps);
}

static void* churn(void* unused) {
  do {
    take_steps(100);
    make_durable();
  } while (churning);
  return unused;
}

static void* stall(void* unused) {
  static pthread_mutex_t inner;
  char* scratch = nvmalloc(PAGE, "scratch");
  nvbegin();
  pthread_mutex_lock(&inner);
  memset(scratch, 1, PAGE);
  pthread_mutex_unlock(&inner);
  for (;;) pause();
  return unused;
}

static void verify(void) {
  static uint64_t expected[CELLS];
  memset(expected, 0, sizeof expected);
  for (uint64_t step = 1; step <= *steps; step++) apply(expected, step);
  CHECK(memcmp(table, expected, sizeof expected) == 0);
  dprintf(STDOUT_FILENO, "verified %lu\n", *steps);
}

static void obey(const char* order) {
  static pthread_t churner;
  if (atomic_exchange(&churning, false)) join_thread(churner);
  if (strcmp(order, "sync") == 0) make_durable();
  churning = strcmp(order, "churn") == 0;
  if (churning) churner = start_thread(churn, 0);
  if (strcmp(order, "stall") == 0) start_thread(stall, 0);
  if (strcmp(order, "leak") == 0) CHECK(nvmalloc(PAGE, NULL));
  if (strcmp(order, "verify") == 0) verify();
  if (strcmp(order, "crash") == 0) crash();
  take_steps(atol(order));
}

int main(int argc, char** argv) {
  steps = nvmalloc(sizeof *steps, "steps");
  table = nvmalloc(CELLS * sizeof *table, "the table, under a name that is too long for its record");
  CHECK(steps && table);
  for (int i = 1; i < argc; i++) {
    if (strcmp(argv[i], "exec") == 0) execv(argv[i] = argv[0], &argv[i]);
    obey(argv[i]);
    for (char order[16]; strcmp(argv[i], "-") == 0 && scanf("%15s", order) == 1;) obey(order);
  }
  obey("");
  return 0;
}
