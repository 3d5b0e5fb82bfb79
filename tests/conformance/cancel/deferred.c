// A pending cancellation waits for a cancellation point. Locking, allocating and mapping are none.
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int step;

static void* worker(void* unused) {
  CHECK_OK(pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL));
  step = 1;
  await_value(&step, 2);
  CHECK_OK(poll(NULL, 0, 1));
  CHECK_OK(pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL));

  CHECK_OK(pthread_mutex_lock(&mutex));
  memset(allocate(1 << 22), 1, 1 << 22);
  CHECK_OK(pthread_mutex_unlock(&mutex));
  CHECK_OK(munmap(map_private(kPage), kPage));
  step = 3;
  pthread_testcancel();
  step = 4;
  return unused;
}

int main(void) {
  pthread_t thread = start_thread(worker, NULL);
  await_value(&step, 1);
  CHECK_OK(pthread_cancel(thread));
  step = 2;
  CHECK(join_thread(thread) == PTHREAD_CANCELED);
  CHECK_EQ(step, 3);
}
