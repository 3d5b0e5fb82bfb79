// A program that uses no real-time signals works when none can be queued (ulimit -i).
#include <sys/resource.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/exercise.h"

static void* unmap_and_fork(void* unused) {
  CHECK_OK(munmap(memset(map_private(kPage), 1, kPage), kPage));
  exercise_everything();
  return unused;
}

static atomic_int step;

static void* disturb_main(void* unused) {
  for (int i = 0; i < 5; i++) unmap_and_fork(NULL);
  step = 1;
  return unused;
}

int main(int argc, char** argv) {
  if (argc > 1) return 0;
  CHECK_OK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}));
  start_bystander();
  pthread_t thread = start_thread(disturb_main, NULL);
  while (step == 0) continue;
  join_thread(thread);
  unmap_and_fork(NULL);
  await_bystander_progress();
  CHECK_NEVER_RETURNS(execl("/proc/self/exe", argv[0], "again", NULL));
}
