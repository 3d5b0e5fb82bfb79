// Pointers into another thread's stack and thread-local storage work, and atomics there need no lock.
#include <stdatomic.h>

#include "../common/check.h"
#include "../common/threading.h"

static __thread int local = 5;
static atomic_int* main_counter;
static int* main_local;

static void* grandchild(void* on_parent_stack) {
  ++*(int*)on_parent_stack;
  return NULL;
}

static void* worker(void* index) {
  CHECK_EQ(local, 5);
  run_in_thread(grandchild, &local);
  int on_stack = 1;
  run_in_thread(grandchild, &on_stack);
  CHECK(local == 6 && on_stack == 2);
  if (index == NULL) ++*main_local;
  for (int i = 0; i < 100000; i++) ++*main_counter;
  return NULL;
}

int main(void) {
  atomic_int counter = 0;
  main_counter = &counter;
  main_local = &local;
  local = 100;
  run_in_threads(4, worker);
  CHECK_EQ(counter, 400000);
  CHECK_EQ(local, 101);
  main_counter = NULL;
}
