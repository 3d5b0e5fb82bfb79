// Malloc'ed mutexes of every type, plain or with priority inheritance, robust or not, guard malloc'ed data.
#include <pthread.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/tally.h"
#include "../common/threading.h"

static pthread_mutex_t* mutex;
static struct tally* tally;

static void* count(void* unused) {
  for (int i = 0; i < kTallyRounds / 4; i++) {
    CHECK_OK(pthread_mutex_lock(mutex));
    tally_add(tally);
    CHECK_OK(pthread_mutex_unlock(mutex));
  }
  return unused;
}

static void check_kind(int type, int protocol, int robustness) {
  pthread_mutexattr_t attributes;
  CHECK_OK(pthread_mutexattr_init(&attributes));
  CHECK_OK(pthread_mutexattr_settype(&attributes, type));
  CHECK_OK(pthread_mutexattr_setprotocol(&attributes, protocol));
  CHECK_OK(pthread_mutexattr_setrobust(&attributes, robustness));
  CHECK_OK(pthread_mutex_init(mutex, &attributes));
  long before = tally_read(tally);
  run_in_threads(kTallyThreads, count);
  CHECK_EQ(tally_read(tally) - before, kTallyTotal / 4);
  CHECK_OK(pthread_mutex_destroy(mutex));
}

int main(void) {
  mutex = allocate(sizeof *mutex);
  tally = allocate(sizeof *tally);
  check_kind(PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED);
  check_kind(PTHREAD_MUTEX_RECURSIVE, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED);
  check_kind(PTHREAD_MUTEX_ERRORCHECK, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED);
  check_kind(PTHREAD_MUTEX_ADAPTIVE_NP, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED);
  check_kind(PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST);
  check_kind(PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_STALLED);
  check_kind(PTHREAD_MUTEX_RECURSIVE, PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_ROBUST);
}
