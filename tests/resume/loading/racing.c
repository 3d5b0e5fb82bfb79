// Threads check and change a heap of small blocks, each in an order of its own, as soon as they are resumed.
#include "../job.h"

enum { kThreads = 4, kBlocks = 4099, kWords = 1000, kRuns = 3 };

static long* blocks[kBlocks];
static pthread_barrier_t barrier;

static void* work(void* argument) {
  const long own = (long)argument;
  for (long run = 0; run < kRuns; run++) {
    if (own == 0) stop_and_resume();
    pthread_barrier_wait(&barrier);
    for (long step = 0; step < kBlocks; step++) {
      const long index = step * (1 + 1361 * own) % kBlocks;
      for (long word = own; word < kWords; word += kThreads)
        CHECK_EQ(blocks[index][word]++, index * word + run);
    }
    pthread_barrier_wait(&barrier);
  }
  return NULL;
}

int main(void) {
  for (long index = 0; index < kBlocks; index++) {
    blocks[index] = malloc(kWords * sizeof(long));
    for (long word = 0; word < kWords; word++) blocks[index][word] = index * word;
  }
  CHECK_OK(pthread_barrier_init(&barrier, NULL, kThreads));
  run_in_threads(kThreads, work);
}
