// Each malloc'ed once runs its routine one time, and every caller sees what the routine wrote.
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kThreads = 4, kOnces = 200 };
static pthread_once_t* onces;
static int* runs;
static __thread int current;
static pthread_barrier_t start;

static void initialise(void) {
  if (current % 50 == 0) sched_yield();
  runs[current]++;
}

static void* worker(void* unused) {
  pthread_barrier_wait(&start);
  for (current = 0; current < kOnces; current++) {
    CHECK_OK(pthread_once(&onces[current], initialise));
    CHECK_EQ(runs[current], 1);
  }
  return unused;
}

int main(void) {
  CHECK_OK(pthread_barrier_init(&start, NULL, kThreads));
  // The second round is likely to reuse the first one's addresses.
  for (int round = 0; round < 2; round++) {
    onces = allocate(kOnces * sizeof *onces);
    runs = allocate(kOnces * sizeof *runs);
    for (int i = 0; i < kOnces; i++) onces[i] = PTHREAD_ONCE_INIT;
    run_in_threads(kThreads, worker);
    free(runs);
    free(onces);
  }
}
