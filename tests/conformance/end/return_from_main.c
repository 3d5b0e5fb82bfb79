// Returning from main ends threads that spin, sleep, or hold a lock for ever with every signal blocked.
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int holding;

static void* hold_and_spin(void* block) {
  sigset_t all;
  sigfillset(&all);
  CHECK_OK(pthread_sigmask(SIG_SETMASK, &all, NULL));
  CHECK_OK(pthread_mutex_lock(&mutex));
  holding = 1;
  while (holding) ++*(volatile long*)block;
  return NULL;
}

int main(void) {
  start_thread(sleep_forever, NULL);
  start_thread(hold_and_spin, allocate(sizeof(long)));
  await_value(&holding, 1);
  CHECK_EQ(pthread_mutex_trylock(&mutex), EBUSY);
  expect_exit(3);
  return 3;
}
