// Every way to take a malloc'ed rwlock hands over its data. Readers share it and exclude writers.
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/tally.h"
#include "../common/threading.h"

static pthread_rwlock_t* lock;
static struct tally* tally;

static int take(int way, bool writes) {
  struct timespec limit = from_now(way == 2 ? CLOCK_REALTIME : CLOCK_MONOTONIC, 1000);
  switch (way) {
    case 0: return (writes ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(lock);
    case 1: return (writes ? pthread_rwlock_trywrlock : pthread_rwlock_tryrdlock)(lock);
    case 2: return (writes ? pthread_rwlock_timedwrlock : pthread_rwlock_timedrdlock)(lock, &limit);
    default:
      return (writes ? pthread_rwlock_clockwrlock : pthread_rwlock_clockrdlock)(lock, CLOCK_MONOTONIC,
                                                                                &limit);
  }
}

static void* write_and_read(void* unused) {
  for (int i = 0; i < kTallyRounds; i++) {
    while (take(i % 4, true) != 0) sched_yield();
    tally_add(tally);
    long written = tally_read(tally);
    CHECK_OK(pthread_rwlock_unlock(lock));
    while (take(i % 4, false) != 0) sched_yield();
    CHECK(tally_read(tally) >= written);
    CHECK_OK(pthread_rwlock_unlock(lock));
  }
  return unused;
}

static void* join_reader(void* unused) {
  CHECK_EQ(take(1, true), EBUSY);
  CHECK_OK(take(0, false));
  CHECK_OK(pthread_rwlock_unlock(lock));
  return unused;
}

int main(void) {
  lock = allocate(sizeof *lock);
  tally = allocate(sizeof *tally);
  CHECK_OK(pthread_rwlock_init(lock, NULL));
  run_in_threads(kTallyThreads, write_and_read);
  CHECK_OK(pthread_rwlock_rdlock(lock));
  run_in_thread(join_reader, NULL);
  CHECK_EQ(tally_read(tally), kTallyTotal);
  CHECK_OK(pthread_rwlock_unlock(lock));
  CHECK_OK(pthread_rwlock_destroy(lock));
}
