// After a fork from a worker, neither side sees the other's writes to globals, heap, stacks or mappings.
#include <unistd.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/children.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/threading.h"

enum { kPlaces = 5 };
static int initialised = 1;
static int zeroed;
static volatile int* places[kPlaces] = {&initialised, &zeroed};

static void set_all(int value) {
  for (int i = 0; i < kPlaces; i++) *places[i] = value;
}

static void check_all(int value) {
  for (int i = 0; i < kPlaces; i++) CHECK_EQ(*places[i], value);
}

static void* fork_and_diverge(void* unused) {
  int channel[2];
  CHECK_OK(pipe(channel));
  set_all(10);
  pid_t child = fork_or_fail();
  if (child == 0) {
    char byte;
    CHECK_EQ(read(channel[0], &byte, 1), 1);
    check_all(10);
    set_all(30);
    _exit(0);
  }
  set_all(20);
  CHECK_EQ(write(channel[1], "x", 1), 1);
  CHECK_OK(exit_code_of(child));
  check_all(20);
  return unused;
}

int main(void) {
  int on_main_stack = 0;
  places[2] = &on_main_stack;
  places[3] = allocate(sizeof(int));
  places[4] = (int*)map_private(kPage);
  start_bystander();
  run_in_thread(fork_and_diverge, NULL);
  check_all(20);
  fork_and_diverge(NULL);
  stop_bystander();
  places[2] = NULL;
}
