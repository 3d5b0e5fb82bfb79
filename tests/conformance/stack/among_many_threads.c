// However many threads are alive, a new one finds the depths of its stack clear, and the others' stacks stay
// as they are.
#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kThreads = 80, kPassing = 12, kDepth = 64 << 10, kMarked = 8 << 10 };
static pthread_barrier_t all, passing;

static void* keep_mark(void* unused) {
  char mark[kMarked];
  memset(mark, 1, sizeof mark);
  pthread_barrier_wait(&all);
  pthread_barrier_wait(&all);
  CHECK(all_bytes_are(mark, sizeof mark, 1));
  return unused;
}

// The C library drops all but the top of a stack that it keeps for another thread.
static void* mark_the_depths(void* unused) {
  volatile char* depths = (char*)__builtin_frame_address(0) - kDepth - kMarked;
  CHECK(all_bytes_are((const void*)depths, kMarked, 0));
  for (int i = 0; i < kMarked; i++) depths[i] = 2;
  pthread_barrier_wait(&passing);
  return unused;
}

int main(void) {
  pthread_t threads[kThreads];
  CHECK_OK(pthread_barrier_init(&all, NULL, kThreads + 1) | pthread_barrier_init(&passing, NULL, kPassing));
  // It keeps only a few, so some of these get new stacks where the others' were.
  for (int i = 0; i < kThreads; i++) {
    threads[i] = start_thread(keep_mark, NULL);
    if (i >= kThreads - 4) run_in_threads(kPassing, mark_the_depths);
  }
  pthread_barrier_wait(&all);
  pthread_barrier_wait(&all);
  for (int i = 0; i < kThreads; i++) join_thread(threads[i]);
  run_in_threads(kPassing, mark_the_depths);
}
