// tryjoin, timedjoin and clockjoin fail while a thread runs, and hand over its writes when they succeed.
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static sem_t may_finish;

static void* worker(void* value) {
  CHECK_OK(sem_wait(&may_finish));
  ++*(int*)value;
  return value;
}

int main(void) {
  int* value = allocate(sizeof *value);
  CHECK_OK(sem_init(&may_finish, 0, 0));
  for (int way = 0; way < 3; way++) {
    *value = way * 10;
    pthread_t thread = start_thread(worker, value);
    struct timespec limit = from_now(CLOCK_REALTIME, 2);
    CHECK_EQ(pthread_tryjoin_np(thread, NULL), EBUSY);
    CHECK_EQ(pthread_timedjoin_np(thread, NULL, &limit), ETIMEDOUT);
    CHECK_OK(sem_post(&may_finish));

    void* result = NULL;
    limit = from_now(way == 1 ? CLOCK_REALTIME : CLOCK_MONOTONIC, 100000);
    while (way == 0 && pthread_tryjoin_np(thread, &result) == EBUSY) sched_yield();
    if (way == 1) CHECK_OK(pthread_timedjoin_np(thread, &result, &limit));
    if (way == 2) CHECK_OK(pthread_clockjoin_np(thread, &result, CLOCK_MONOTONIC, &limit));
    CHECK(result == value);
    CHECK_EQ(*value, way * 10 + 1);
  }
}
