// pthread_create gives EAGAIN when a limit is in its way, for the first thread or a later one, and works
// again once the limit has gone. Whatever the limit, the program is never ended.
#include <sys/resource.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kMostThreads = 24, kNobody = 65534 };
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

static void* allocate_and_wait(void* unused) {
  free(malloc(100));
  CHECK_OK(pthread_rwlock_rdlock(&gate));
  CHECK_OK(pthread_rwlock_unlock(&gate));
  return unused;
}

static int start_what_can_be_started(void) {
  pthread_t threads[kMostThreads];
  int count = 0, error = 0;
  CHECK_OK(pthread_rwlock_wrlock(&gate));
  while (count < kMostThreads &&
         (error = pthread_create(&threads[count], NULL, allocate_and_wait, NULL)) == 0)
    count++;
  CHECK(error == 0 || error == EAGAIN);
  CHECK_OK(pthread_rwlock_unlock(&gate));
  for (int i = 0; i < count; i++) join_thread(threads[i]);
  return count;
}

static rlim_t addresses_in_use(void) {
  long pages = 0;
  FILE* sizes = fopen("/proc/self/statm", "r");
  CHECK(sizes != NULL && fscanf(sizes, "%ld", &pages) == 1 && fclose(sizes) == 0);
  return pages * 4096;
}

// Returns how many threads started under the limit.
static int try_limit(int resource, rlim_t value, bool has_had_thread) {
  const pid_t child = fork_or_fail();
  if (child != 0) return exit_code_of(child) - 100;
  // The limit on processes does not hold for root.
  if (resource == RLIMIT_NPROC && getuid() == 0 && setuid(kNobody - 1000 - getpid() % 1000) != 0) _exit(100);
  if (has_had_thread) run_in_thread(allocate_and_wait, NULL);
  struct rlimit limit;
  CHECK_OK(getrlimit(resource, &limit));
  if (resource == RLIMIT_AS) value += addresses_in_use();
  CHECK_OK(setrlimit(resource, &(struct rlimit){value, limit.rlim_max}));
  const int count = start_what_can_be_started();
  CHECK_OK(setrlimit(resource, &limit));
  run_in_thread(allocate_and_wait, NULL);
  _exit(100 + count);
}

int main(void) {
  for (int later = 0; later < 2; later++) {
    CHECK(try_limit(RLIMIT_AS, 0, later) >= 0);
    CHECK(try_limit(RLIMIT_AS, 20 << 20, later) >= 0);
    CHECK(try_limit(RLIMIT_AS, 100 << 20, later) > 0);
    for (rlim_t count = 0; count < 6; count++) CHECK(try_limit(RLIMIT_NPROC, count, later) >= 0);
  }
  for (rlim_t count = 0; count < 28; count += 1 + count / 8)
    CHECK(try_limit(RLIMIT_NOFILE, count, false) >= (count > 16));
  CHECK_EQ(try_limit(RLIMIT_NOFILE, 0, true), kMostThreads);
}
