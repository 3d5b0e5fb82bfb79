/* Full and failing disks, and regions that are very large or stay open very long. */
#include <nvthreads.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "../support/check.h"

enum { PIECE = 32 << 10, MOST_PIECES = 10000 };

struct pile {
  uint64_t count;
  char* pieces[MOST_PIECES];
};

static pthread_mutex_t stubborn_lock, shared_lock, unrelated_lock;
static uint64_t* counts;
static atomic_int holder_id, may_end;

static struct nvstats stats(void) {
  struct nvstats now;
  CHECK(nvstats(&now) == 0);
  return now;
}

static void add_piece(struct pile* pile) {
  nvbegin();
  CHECK(pile->count < MOST_PIECES && (pile->pieces[pile->count] = nvmalloc(PIECE, NULL)));
  fill_pattern(pile->pieces[pile->count], PIECE, pile->count);
  pile->count++;
  nvend();
}

/* Prints how many pieces were acknowledged. The program itself goes on working. */
static void fill_disk(void) {
  struct pile* pile = nvmalloc(sizeof *pile, "pile");
  uint64_t acknowledged = 0;
  while (add_piece(pile), nvsync() == 0) acknowledged = pile->count;
  CHECK(errno == ENOSPC && stats().error == ENOSPC && stats().lag > 0);
  for (int i = 0; i < 100; i++) add_piece(pile);
  CHECK_ERRNO(nvsync() == -1, ENOSPC);
  CHECK(system(getenv("MEANWHILE")) == 0);
  printf("%lu\n", acknowledged);
}

static void count_pieces(void) {
  const struct pile* pile = nvlookup("pile");
  CHECK(pile && nvcrashed());
  for (uint64_t i = 0; i < pile->count; i++) CHECK(has_pattern(pile->pieces[i], PIECE, i));
  printf("%lu\n", pile->count);
}

static void count(pthread_mutex_t* lock, int index) {
  pthread_mutex_lock(lock);
  counts[index]++;
  pthread_mutex_unlock(lock);
}

/* A store to a mapping beyond its file's end raises SIGBUS, as one does that a disk cannot take. */
static void lose_log(void) {
  char path[PAGE];
  snprintf(path, sizeof path, "%s/log", getenv("NVTHREADS_STORE"));
  CHECK((counts = nvmalloc(32, "counts")) && nvsync() == 0 && truncate(path, 0) == 0);
  for (int i = 0; i < 1000; i++) count(&shared_lock, 0);
  CHECK_ERRNO(nvsync() == -1, EIO);
  CHECK(counts[0] == 1000 && stats().error == EIO);
  puts("failed");
  fflush(stdout);
  pause();
}

/* The first run is lost with its region, the second's ends, and the third checks. */
static void larger_than_log(void) {
  enum { SIZE = 24 << 20 };
  char* data = nvmalloc(SIZE, "data");
  CHECK((counts = nvmalloc(32, "counts")));
  if (counts[0] == 2) {
    CHECK(has_pattern(data, SIZE, 2));
    return;
  }
  CHECK(is_zero(data, SIZE) && ++counts[0] && nvsync() == 0);
  pthread_mutex_lock(&stubborn_lock);
  for (size_t done = 0; done < SIZE; done += MIB) {
    for (size_t i = done; i < done + MIB; i++) data[i] = pattern_byte(counts[0], i);
    count(&shared_lock, 1);
  }
  if (counts[0] == 2) pthread_mutex_unlock(&stubborn_lock), CHECK(nvsync() == 0);
  crash();
}

static void* hold(void* lock) {
  pthread_setname_np(pthread_self(), "holder");
  pthread_mutex_lock(lock);
  count(&shared_lock, 0);
  for (holder_id = gettid(); !may_end;) usleep(1000);
  pthread_mutex_unlock(lock);
  return NULL;
}

static pthread_t start_holder(pthread_mutex_t* lock) {
  const pthread_t holder = start_thread(hold, (uintptr_t)lock);
  while (!holder_id) sched_yield();
  return holder;
}

static void await_age(double seconds) {
  while (stats().region_age < seconds) usleep(10000);
}

/* Logs about a hundred times the log's size. */
static void churn(pthread_mutex_t* lock, int index) {
  for (int i = 0; i < 100000; i++) {
    count(lock, index);
    if (i % 100 == 0) CHECK(stats().log_bytes < MIB);
  }
}

static void unrelated_work_goes_on(void) {
  CHECK((counts = nvmalloc(32, "counts")));
  if (nvcrashed()) {
    CHECK(counts[0] == 0 && counts[1] == 100000);
    return;
  }
  CHECK(nvsync() == 0);
  start_holder(&stubborn_lock);
  await_age(0.6);
  churn(&unrelated_lock, 1);
  CHECK(nvsync() == 0 && stats().lag == 0);
  crash();
}

static void dependent_work_waits(void) {
  CHECK((counts = nvmalloc(32, "counts")));
  if (nvcrashed()) {
    CHECK(counts[0] == 100001);
    return;
  }
  CHECK(nvsync() == 0);
  const pthread_t holder = start_holder(&stubborn_lock);
  churn(&shared_lock, 0);
  struct stat errors;
  while (fstat(STDERR_FILENO, &errors) == 0 && errors.st_size == 0) usleep(10000);
  CHECK(stats().lag > 0);
  printf("%d", holder_id);
  fflush(stdout);
  may_end = 1;
  join_thread(holder);
  CHECK(nvsync() == 0);
  crash();
}

/* Leaves the region open for the test to inspect. */
static void sync_gives_up(void) {
  struct nvstats none;
  CHECK_ERRNO(nvstats(&none) == -1, ENOENT);
  pthread_mutex_t* locks = nvmalloc(2 * sizeof *locks, "locks");
  CHECK((counts = nvmalloc(32, "counts")) && nvsync() == 0);
  CHECK(stats().lag == 0 && stats().region_thread == 0 && stats().error == 0 && stats().free_bytes > 0 &&
        stats().log_bytes > 0);
  start_holder(&locks[1]);
  await_age(0.01);
  count(&shared_lock, 0);
  CHECK_ERRNO(nvsync() == -1, EBUSY);
  CHECK(stats().region_thread == holder_id && stats().region_lock == &locks[1] && stats().region_age > 0.9 &&
        stats().lag > 0);
  printf("%d\n", holder_id);
  fflush(stdout);
  pause();
}

static void lag_follows_syncing(void) {
  CHECK((counts = nvmalloc(32, "counts")) && nvsync() == 0);
  count(&shared_lock, 0);
  while (stats().lag < 0.2) usleep(10000);
  CHECK(nvsync() == 0);
  while (stats().lag != 0) usleep(1000);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {
      CASE(fill_disk),       CASE(count_pieces),           CASE(lose_log),
      CASE(larger_than_log), CASE(unrelated_work_goes_on), CASE(dependent_work_waits),
      CASE(sync_gives_up),   CASE(lag_follows_syncing)};
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
