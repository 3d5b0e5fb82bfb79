// The threads that glibc starts for a SIGEV_THREAD timer share locks and malloc'ed data with the program.
#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "../common/check.h"
#include "../common/heap.h"

enum { kExpiries = 5 };
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void expire(union sigval count) {
  CHECK_OK(pthread_mutex_lock(&mutex));
  ++*(int*)count.sival_ptr;
  CHECK_OK(pthread_cond_signal(&changed));
  CHECK_OK(pthread_mutex_unlock(&mutex));
}

int main(void) {
  int* count = allocate(sizeof *count);
  struct sigevent event = {
      .sigev_notify = SIGEV_THREAD, .sigev_notify_function = expire, .sigev_value.sival_ptr = count};
  timer_t timer;
  CHECK_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
  CHECK_OK(pthread_mutex_lock(&mutex));
  for (int i = 1; i <= kExpiries; i++) {
    CHECK_OK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000000}, NULL));
    while (*count < i) CHECK_OK(pthread_cond_wait(&changed, &mutex));
    CHECK_EQ(*count, i);
  }
  CHECK_OK(pthread_mutex_unlock(&mutex));
  CHECK_OK(timer_delete(timer));
}
