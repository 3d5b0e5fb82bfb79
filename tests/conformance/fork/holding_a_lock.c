// With pthread_atfork handlers that take a malloc'ed lock, the child gets consistent data and a usable lock.
#include <pthread.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/heap.h"
#include "../common/tally.h"
#include "../common/threading.h"

static pthread_mutex_t* mutex;
static struct tally* tally;

static void lock(void) { CHECK_OK(pthread_mutex_lock(mutex)); }

static void unlock(void) { CHECK_OK(pthread_mutex_unlock(mutex)); }

static void* count_and_fork(void* unused) {
  for (int i = 1; i <= kTallyRounds; i++) {
    lock();
    tally_add(tally);
    unlock();
    if (i % 400 != 0) continue;
    pid_t child = fork_or_fail();
    if (child == 0) {
      lock();
      CHECK(tally_read(tally) >= i);
      tally_add(tally);
      unlock();
      _exit(0);
    }
    CHECK_OK(exit_code_of(child));
  }
  return unused;
}

int main(void) {
  mutex = allocate(sizeof *mutex);
  tally = allocate(sizeof *tally);
  CHECK_OK(pthread_mutex_init(mutex, NULL));
  CHECK_OK(pthread_atfork(lock, unlock, unlock));
  run_in_threads(kTallyThreads, count_and_fork);
  CHECK_EQ(tally_read(tally), kTallyTotal);
}
