// A mutex that is assigned an initialiser in malloc'ed memory has that type, whatever lay there before.
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static void* fail_to_take(void* mutex) {
  CHECK_EQ(pthread_mutex_trylock(mutex), EBUSY);
  CHECK_EQ(pthread_mutex_unlock(mutex), EPERM);
  return NULL;
}

int main(void) {
  for (int round = 0; round < 3; round++) {
    pthread_mutex_t* mutex = allocate(sizeof *mutex);
    *mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    CHECK_OK(pthread_mutex_lock(mutex));
    CHECK_OK(pthread_mutex_lock(mutex));
    CHECK_OK(pthread_mutex_unlock(mutex));
    run_in_thread(fail_to_take, mutex);
    CHECK_OK(pthread_mutex_unlock(mutex));
    // Not destroyed, as std::mutex never is.
    free(mutex);

    mutex = allocate(sizeof *mutex);
    *mutex = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    CHECK_EQ(pthread_mutex_unlock(mutex), EPERM);
    CHECK_OK(pthread_mutex_lock(mutex));
    CHECK_EQ(pthread_mutex_lock(mutex), EDEADLK);
    run_in_thread(fail_to_take, mutex);
    CHECK_OK(pthread_mutex_unlock(mutex));
    free(mutex);
  }
}
