// The page below a thread's stack faults, for that thread and for others, and the stack itself does not.
#include <pthread.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static void* probe(void* lowest) {
  CHECK(can_write(lowest));
  CHECK(!can_read((char*)lowest - 1));
  return NULL;
}

static void* worker(void* unused) {
  pthread_attr_t attributes;
  void* lowest;
  size_t size;
  CHECK_OK(pthread_getattr_np(pthread_self(), &attributes));
  CHECK_OK(pthread_attr_getstack(&attributes, &lowest, &size));
  probe(lowest);
  run_in_thread(probe, lowest);
  return unused;
}

int main(void) {
  // The second round gets its stacks from glibc's cache.
  for (int round = 0; round < 2; round++) run_in_threads(2, worker);
}
