// The child of a worker is a whole process: it has its own identity, allocates, starts threads and forks
// again.
#include <stdlib.h>
#include <unistd.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/children.h"
#include "../common/heap.h"
#include "../common/threading.h"

static int* depth;

static void* deepen(void* unused) {
  int* next = allocate(sizeof *next);
  *next = *depth + 1;
  free(depth);
  depth = next;
  return unused;
}

static void* fork_from_worker(void* unused) {
  pid_t parent = getpid();
  int before = *depth;
  pid_t child = fork_or_fail();
  if (child == 0) {
    CHECK_EQ(getppid(), parent);
    CHECK_EQ(gettid(), getpid());
    run_in_thread(deepen, NULL);
    if (*depth < 3) run_in_thread(fork_from_worker, NULL);
    exit(*depth);
  }
  CHECK_EQ(exit_code_of(child), before + 1);
  CHECK_EQ(*depth, before);
  return unused;
}

int main(void) {
  depth = allocate(sizeof *depth);
  start_bystander();
  run_in_thread(fork_from_worker, NULL);
  stop_bystander();
}
