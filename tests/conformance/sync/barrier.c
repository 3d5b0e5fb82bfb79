// A malloc'ed barrier hands every thread's writes to all the others, and picks one serial thread each time.
#include <pthread.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kThreads = 4, kRounds = 100 };
static pthread_barrier_t* barrier;
static int* slots;
static int* serial_count;

static void* worker(void* index) {
  for (int round = 1; round <= kRounds; round++) {
    slots[(long)index] = round;
    int role = pthread_barrier_wait(barrier);
    if (role == PTHREAD_BARRIER_SERIAL_THREAD) ++*serial_count;
    for (int i = 0; i < kThreads; i++) CHECK_EQ(slots[i], round);
    pthread_barrier_wait(barrier);
    CHECK_EQ(*serial_count, round);
  }
  return NULL;
}

int main(void) {
  barrier = allocate(sizeof *barrier);
  slots = allocate(kThreads * sizeof *slots);
  serial_count = allocate(sizeof *serial_count);
  CHECK_OK(pthread_barrier_init(barrier, NULL, kThreads));
  run_in_threads(kThreads, worker);
  CHECK_OK(pthread_barrier_destroy(barrier));
}
