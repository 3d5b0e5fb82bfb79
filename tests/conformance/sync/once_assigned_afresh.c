// A once in malloc'ed memory that is assigned its initialiser again runs again, as in a pool of objects.
#include <pthread.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static pthread_once_t* once;
static atomic_int runs;

static void count_run(void) { runs++; }

static void* call_once(void* unused) {
  CHECK_OK(pthread_once(once, count_run));
  return unused;
}

int main(void) {
  once = allocate(sizeof *once);
  for (int round = 1; round <= 20; round++) {
    *once = PTHREAD_ONCE_INIT;
    run_in_threads(3, call_once);
    CHECK_EQ(runs, round);
  }
}
