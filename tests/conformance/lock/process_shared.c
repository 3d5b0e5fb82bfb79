// A process-shared, robust mutex and a semaphore serve the threads of two processes, and survive one's death.
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/tally.h"
#include "../common/threading.h"

struct shared {
  pthread_mutex_t mutex;
  sem_t holding;
  struct tally tally;
};
static struct shared* shared;

static void* count(void* unused) {
  for (int i = 0; i < kTallyRounds; i++) {
    CHECK_OK(pthread_mutex_lock(&shared->mutex));
    tally_add(&shared->tally);
    CHECK_OK(pthread_mutex_unlock(&shared->mutex));
  }
  return unused;
}

static void* hold_forever(void* unused) {
  while (shared->tally.second != kTallyTotal) sched_yield();
  CHECK_OK(pthread_mutex_lock(&shared->mutex));
  CHECK_OK(sem_post(&shared->holding));
  return sleep_forever(unused);
}

int main(void) {
  shared = (struct shared*)map_shared(sizeof *shared);
  pthread_mutexattr_t attributes;
  CHECK_OK(pthread_mutexattr_init(&attributes));
  CHECK_OK(pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED));
  CHECK_OK(pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST));
  CHECK_OK(pthread_mutex_init(&shared->mutex, &attributes));
  CHECK_OK(sem_init(&shared->holding, 1, 0));

  pid_t child = fork_or_fail();
  run_in_threads(kTallyThreads / 2, count);
  if (child == 0) {
    run_in_thread(hold_forever, NULL);
    _exit(1);
  }
  CHECK_OK(sem_wait(&shared->holding));
  CHECK_OK(kill(child, SIGKILL));
  CHECK_EQ(pthread_mutex_lock(&shared->mutex), EOWNERDEAD);
  CHECK_EQ(tally_read(&shared->tally), kTallyTotal);
  CHECK(WIFSIGNALED(status_of(child)));
}
