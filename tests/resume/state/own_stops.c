// A job is paused while its own threads stop the world, for a barrier or for a fork.
#include <linux/membarrier.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../job.h"

enum { kThreads = 3, kForks = 40 };

static atomic_bool is_over;
static atomic_long barriers;

static void* make_barriers(void* unused) {
  while (!is_over) {
    CHECK_OK(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0));
    ++barriers;
  }
  return unused;
}

static void await_more_barriers(void) {
  for (const long before = barriers; barriers < before + 2 * kThreads;) usleep(1000);
}

static void* do_nothing(void* unused) { return unused; }

// The child may be made while its parent's threads gather for a pause, in which its own have no part.
static void fork_with_threads(void) {
  const pid_t child = fork();
  if (child == 0) {
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, do_nothing, NULL));
    CHECK_OK(pthread_join(thread, NULL));
    _exit(0);
  }
  int status = -1;
  CHECK_EQ(waitpid(child, &status, 0), child);
  CHECK_EQ(status, 0);
}

int main(void) {
  CHECK_OK(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0));
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; ++i) CHECK_OK(pthread_create(&threads[i], NULL, make_barriers, NULL));
  for (int round = 0; round < 2; ++round) {
    await_more_barriers();
    stop_and_resume();
  }
  await_more_barriers();
  is_over = true;
  for (int i = 0; i < kThreads; ++i) CHECK_OK(pthread_join(threads[i], NULL));
  for (int i = 0; i < kForks; ++i) fork_with_threads();
  return 0;
}
