// trylock, timedlock and clocklock fail on a held mutex, and hand over its data when they succeed.
#include <errno.h>
#include <pthread.h>
#include <sched.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/tally.h"
#include "../common/threading.h"

static pthread_mutex_t* mutex;
static struct tally* tally;

static int take(int way, long milliseconds) {
  struct timespec limit = from_now(way == 1 ? CLOCK_REALTIME : CLOCK_MONOTONIC, milliseconds);
  if (way == 0) return pthread_mutex_trylock(mutex);
  return way == 1 ? pthread_mutex_timedlock(mutex, &limit)
                  : pthread_mutex_clocklock(mutex, CLOCK_MONOTONIC, &limit);
}

static void* fail_to_take(void* unused) {
  CHECK_EQ(take(0, 0), EBUSY);
  CHECK_EQ(take(1, 2), ETIMEDOUT);
  CHECK_EQ(take(2, 2), ETIMEDOUT);
  return unused;
}

static void* count(void* unused) {
  for (int i = 0; i < kTallyRounds; i++) {
    while (take(i % 3, 1000) != 0) sched_yield();
    tally_add(tally);
    CHECK_OK(pthread_mutex_unlock(mutex));
  }
  return unused;
}

int main(void) {
  mutex = allocate(sizeof *mutex);
  tally = allocate(sizeof *tally);
  CHECK_OK(pthread_mutex_init(mutex, NULL));
  CHECK_OK(pthread_mutex_lock(mutex));
  run_in_thread(fail_to_take, NULL);
  CHECK_OK(pthread_mutex_unlock(mutex));
  run_in_threads(kTallyThreads, count);
  CHECK_EQ(tally_read(tally), kTallyTotal);
}
