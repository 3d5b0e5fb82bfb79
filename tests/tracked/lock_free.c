/* Threads that hand data over by atomics alone, and make no call that would release their writes. */
#include <fcntl.h>
#include <nvthreads.h>
#include <sched.h>
#include <stdatomic.h>

#include "../support/check.h"

static atomic_int stage;

static void await_stage(int wanted) {
  while (stage != wanted) sched_yield();
}

static void* idle(void* unused) {
  for (;;) pause();
  return unused;
}

/* The test sets a limit of 1 MiB, and each case logs more than 20. */
static void expect_short_log(void) {
  struct nvstats stats;
  CHECK(nvstats(&stats) == 0 && stats.log_bytes < 8 * MIB);
}

static void scatters(void) {
  enum { WORDS = 1 << 17 };
  atomic_long* counters = nvmalloc(WORDS * sizeof *counters, "counters");
  start_thread(idle, 0);
  for (uint64_t i = 0; i < 1000000; i++) counters[scramble(i) % WORDS]++;
  expect_short_log();
}

static void reads(void) {
  enum { SIZE = 64 << 10 };
  char* buffer = nvmalloc(SIZE, "buffer");
  const int file = open("input", O_RDWR | O_CREAT, 0600);
  static char input[2 * SIZE];
  fill_pattern(input, sizeof input, 1);
  CHECK(write(file, input, sizeof input) == sizeof input);
  start_thread(idle, 0);
  for (int i = 0; i < 400; i++) CHECK(pread(file, buffer, SIZE, i % 2 * SIZE) == SIZE);
  expect_short_log();
}

enum { RING = 512, BLOCK = 8000, BLOCKS = 20000 };
static void* _Atomic ring[RING];

static void* consume(void* unused) {
  for (int i = 0; i < BLOCKS; i++) {
    while (ring[i % RING] == NULL) sched_yield();
    nvfree(atomic_exchange(&ring[i % RING], NULL));
  }
  return unused;
}

static void frees_for_another(void) {
  const char* first = nvmalloc(BLOCK, "first");
  const pthread_t consumer = start_thread(consume, 0);
  for (int i = 0; i < BLOCKS; i++) {
    while (ring[i % RING] != NULL) sched_yield();
    char* block = nvmalloc(BLOCK, NULL);
    CHECK(block != NULL && block < first + 64 * MIB);
    ring[i % RING] = block;
  }
  join_thread(consumer);
}

/* It is long enough for memset() to open its pages. */
static struct sheet {
  char cells[100000];
  atomic_long count;
} * sheet;

static void* write_cell(void* unused) {
  await_stage(1);
  sheet->cells[50000] = 7;
  stage = 2;
  await_stage(3);
  return unused;
}

static void aborts_over_handed_bytes(void) {
  CHECK((sheet = nvmalloc(sizeof *sheet, "sheet")));
  const pthread_t writer = start_thread(write_cell, 0);
  nvbegin();
  stage = 1;
  await_stage(2);
  memset(sheet->cells, 1, sizeof sheet->cells);
  nvabort();
  CHECK(sheet->cells[50000] == 7 && is_zero(sheet->cells, 50000));
  stage = 3;
  join_thread(writer);
}

static void* count(void* commits) {
  await_stage(1);
  sheet->count++;
  if (commits != NULL) {
    nvbegin();
    nvend();
  }
  stage = 2;
  return idle(NULL);
}

static void abort_after_counting(bool other_commits) {
  CHECK((sheet = nvmalloc(sizeof *sheet, "sheet")));
  start_thread(count, other_commits);
  nvbegin();
  memset(sheet->cells, 1, sizeof sheet->cells);
  sheet->count += 10;
  stage = 1;
  await_stage(2);
  nvabort();
  CHECK(sheet->count == 1);
}

static void aborts_beside_a_noted_count(void) { abort_after_counting(false); }
static void aborts_beside_a_logged_count(void) { abort_after_counting(true); }

static atomic_long* tickets;

/* Its inner unlock logs the word, and it never ends its region. */
static void* take_first_ticket(void* unused) {
  static pthread_mutex_t inner = PTHREAD_MUTEX_INITIALIZER;
  nvbegin();
  stage++;
  await_stage(3);
  tickets[0]++;
  CHECK(pthread_mutex_lock(&inner) == 0 && pthread_mutex_unlock(&inner) == 0);
  stage = 4;
  return idle(unused);
}

static void* take_second_ticket(void* unused) {
  nvbegin();
  stage++;
  await_stage(5);
  tickets[1]++;
  nvend();
  stage = 6;
  return idle(unused);
}

/* Regions log both of the main thread's writes to its open page, so it finds no change of its own there. */
static void regions_log_loose_writes(void) {
  CHECK((tickets = nvmalloc(2 * sizeof *tickets, "tickets")) && nvsync() == 0);
  if (nvcrashed()) {
    CHECK(tickets[1] == 0 || tickets[0] != 0);
    return;
  }
  start_thread(take_first_ticket, 0);
  start_thread(take_second_ticket, 0);
  await_stage(2);
  tickets[0]++;
  stage = 3;
  await_stage(4);
  tickets[1]++;
  stage = 5;
  await_stage(6);
  crash();
}

/* Its pages take long to log, and the last is logged last. */
static struct scroll {
  char text[24 << 20];
  atomic_long count;
  long is_counted;
} * scroll;

static void* count_in_region(void* unused) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  CHECK(pthread_mutex_lock(&lock) == 0);
  stage = 1;
  await_stage(2);
  usleep(1000);
  scroll->count++;
  scroll->is_counted = 1;
  stage = 3;
  await_stage(4);
  CHECK(pthread_mutex_unlock(&lock) == 0);
  stage = 5;
  return idle(unused);
}

static void* count_loosely(void* unused) {
  await_stage(3);
  scroll->count++;
  stage = 4;
  return idle(unused);
}

/* While the main thread's region is still logging the writes before it, another comes to depend on it, and
 * ends. The loose write that follows that one must wait too. */
static void region_ends_while_another_starts(void) {
  CHECK((scroll = nvmalloc(sizeof *scroll, "scroll")) && nvsync() == 0);
  if (nvcrashed()) {
    CHECK(scroll->count == 0 || scroll->is_counted);
    return;
  }
  start_thread(count_in_region, 0);
  start_thread(count_loosely, 0);
  await_stage(1);
  for (size_t i = 0; i < sizeof scroll->text; i += 16) scroll->text[i] = 1;
  scroll->is_counted = 0;
  stage = 2;
  nvbegin();
  await_stage(5);
  crash();
}

int main(int argc, char** argv) {
  const struct test_case cases[] = {CASE(scatters),
                                    CASE(reads),
                                    CASE(frees_for_another),
                                    CASE(aborts_over_handed_bytes),
                                    CASE(aborts_beside_a_noted_count),
                                    CASE(aborts_beside_a_logged_count),
                                    CASE(regions_log_loose_writes),
                                    CASE(region_ends_while_another_starts)};
  return run_case(argv[argc - 1], cases, COUNT(cases));
}
