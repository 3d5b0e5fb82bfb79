// A thread waits on a condition while it holds another lock, and data still passes both ways.
#include <pthread.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kRounds = 100 };
static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t inner = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int* ball;

static void* rally(void* side) {
  CHECK_OK(pthread_mutex_lock(&inner));
  for (int i = 0; i < kRounds; i++) {
    while (*ball % 2 != (long)side) CHECK_OK(pthread_cond_wait(&changed, &inner));
    ++*ball;
    CHECK_OK(pthread_cond_signal(&changed));
  }
  CHECK_OK(pthread_mutex_unlock(&inner));
  return NULL;
}

int main(void) {
  ball = allocate(sizeof *ball);
  pthread_t thread = start_thread(rally, (void*)1);
  CHECK_OK(pthread_mutex_lock(&outer));
  rally(NULL);
  join_thread(thread);
  CHECK_OK(pthread_mutex_unlock(&outer));
  CHECK_EQ(*ball, 2 * kRounds);
}
