// A plain mutex serves as a signal: one thread locks it and another unlocks it, as glibc allows.
#include <pthread.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static pthread_mutex_t* mutex;
static int* value;

static void* produce(void* unused) {
  ++*value;
  CHECK_OK(pthread_mutex_unlock(mutex));
  return unused;
}

int main(void) {
  mutex = allocate(sizeof *mutex);
  value = allocate(sizeof *value);
  CHECK_OK(pthread_mutex_init(mutex, NULL));
  CHECK_OK(pthread_mutex_lock(mutex));
  for (int round = 1; round <= 20; round++) {
    pthread_t thread = start_thread(produce, NULL);
    CHECK_OK(pthread_mutex_lock(mutex));
    CHECK_EQ(*value, round);
    join_thread(thread);
  }
  CHECK_OK(pthread_mutex_unlock(mutex));
}
