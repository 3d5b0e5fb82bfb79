// exit in a worker runs the exit handlers once, flushes stdio and ends every thread with that status.
#include <stdio.h>
#include <stdlib.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static int* answer;

static void report(void) { printf("handler saw %d\n", *answer); }

static void* worker(void* unused) {
  *answer = 42;
  expect_exit(7);
  exit(7);
  return unused;
}

int main(void) {
  answer = allocate(sizeof *answer);
  CHECK_OK(atexit(report));
  puts("buffered by main");
  start_bystander();
  start_thread(sleep_forever, NULL);
  run_in_thread(worker, NULL);
  return 1;
}
