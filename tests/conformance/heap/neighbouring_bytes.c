// Threads write interleaved bytes of the same heap words under different locks, and no byte is lost.
#include <pthread.h>
#include <sched.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kThreads = 8, kSize = 3 * 4096 + 24, kRounds = 20 };
static unsigned char* bytes;
static pthread_barrier_t start;

static void* worker(void* argument) {
  long index = (long)argument;
  pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
  pthread_barrier_wait(&start);
  for (int round = 0; round < kRounds; round++) {
    CHECK_OK(pthread_mutex_lock(&own));
    for (long i = index; i < kSize; i += kThreads) bytes[i] += index + 1;
    sched_yield();
    CHECK_OK(pthread_mutex_unlock(&own));
  }
  return NULL;
}

int main(void) {
  bytes = allocate(kSize);
  CHECK_OK(pthread_barrier_init(&start, NULL, kThreads));
  run_in_threads(kThreads, worker);
  for (int i = 0; i < kSize; i++) CHECK_EQ(bytes[i], kRounds * (i % kThreads + 1));
}
