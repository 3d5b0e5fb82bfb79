// 1,024 threads are alive at once, and each sees what the others wrote before a barrier.
#include <pthread.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kThreads = 1024 };
static pthread_barrier_t barrier;
static long* slots;

static void* worker(void* argument) {
  long index = (long)argument;
  slots[index] = index + 1;
  pthread_barrier_wait(&barrier);
  long neighbour = (index + 1) % kThreads;
  CHECK_EQ(slots[neighbour], neighbour + 1);
  return NULL;
}

int main(void) {
  slots = allocate(kThreads * sizeof *slots);
  CHECK_OK(pthread_barrier_init(&barrier, NULL, kThreads));
  run_in_threads(kThreads, worker);
}
