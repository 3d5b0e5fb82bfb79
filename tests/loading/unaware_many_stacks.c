// Prints how many mappings the process has gained by the time that many threads are alive.
#include <pthread.h>
#include <stdio.h>

#include "../support/check.h"

enum { kThreads = 200 };

static pthread_barrier_t counted;

static void* wait_for_count(void* argument) {
  pthread_barrier_wait(&counted);
  return argument;
}

static int count_mappings(void) {
  FILE* maps = fopen("/proc/self/maps", "r");
  CHECK(maps != NULL);
  int lines = 0;
  for (int letter; (letter = getc(maps)) != EOF;) lines += letter == '\n';
  fclose(maps);
  return lines;
}

int main(void) {
  pthread_t threads[kThreads];
  CHECK(pthread_barrier_init(&counted, NULL, kThreads + 1) == 0);
  int before = 0;
  for (int i = 0; i < kThreads; ++i) {
    CHECK(pthread_create(&threads[i], NULL, wait_for_count, NULL) == 0);
    // The first thread wakes the runtime, which maps memory of its own.
    if (i == 0) before = count_mappings();
  }
  printf("%d\n", count_mappings() - before);
  pthread_barrier_wait(&counted);
  for (int i = 0; i < kThreads; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
  return 0;
}
