// Key destructors run at thread exit, again if they set a value, and the joiner sees what they wrote.
#include <pthread.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kThreads = 4 };
static pthread_key_t key;
static int* calls;

static void destroy(void* counter) {
  if (++*(int*)counter == 1) CHECK_OK(pthread_setspecific(key, counter));
}

static void* worker(void* index) {
  CHECK(pthread_getspecific(key) == NULL);
  CHECK_OK(pthread_setspecific(key, &calls[(long)index]));
  if ((long)index % 2 == 0) pthread_exit(NULL);
  return NULL;
}

int main(void) {
  calls = allocate(kThreads * sizeof *calls);
  CHECK_OK(pthread_key_create(&key, destroy));
  CHECK_OK(pthread_setspecific(key, &key));
  run_in_threads(kThreads, worker);
  for (int i = 0; i < kThreads; i++) CHECK_EQ(calls[i], 2);
  CHECK(pthread_getspecific(key) == &key);
}
