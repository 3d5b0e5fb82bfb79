// A resource limit that one thread sets binds threads that already run.
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "../common/check.h"
#include "../common/threading.h"

enum { kDescriptors = 40 };
static atomic_int step;

static void* lower_limit(void* unused) {
  struct rlimit limit;
  CHECK_OK(getrlimit(RLIMIT_NOFILE, &limit));
  limit.rlim_cur = kDescriptors;
  CHECK_OK(setrlimit(RLIMIT_NOFILE, &limit));
  return unused;
}

static void* meet_limit(void* unused) {
  await_value(&step, 1);
  struct rlimit limit;
  CHECK_OK(getrlimit(RLIMIT_NOFILE, &limit));
  CHECK_EQ(limit.rlim_cur, kDescriptors);
  CHECK_EQ(dup2(STDOUT_FILENO, kDescriptors - 1), kDescriptors - 1);
  CHECK_FAILS(dup2(STDOUT_FILENO, kDescriptors), EBADF);
  return unused;
}

int main(void) {
  pthread_t earlier = start_thread(meet_limit, NULL);
  run_in_thread(lower_limit, NULL);
  step = 1;
  join_thread(earlier);
  meet_limit(NULL);
}
