// A thread that is cancelled in a condition wait cleans up with the mutex held, and sees what it guards.
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

struct state {
  pthread_mutex_t mutex;
  pthread_cond_t condition;
  int value;
};
static struct state* state;
static atomic_int waiter;

static void clean_up(void* unused) {
  CHECK(unused == NULL);
  CHECK_EQ(state->value, 2);
  state->value = 3;
  CHECK_OK(pthread_mutex_unlock(&state->mutex));
}

static void* wait_forever(void* unused) {
  CHECK_OK(pthread_mutex_lock(&state->mutex));
  state->value = 1;
  waiter = gettid();
  pthread_cleanup_push(clean_up, NULL);
  for (;;) CHECK_OK(pthread_cond_wait(&state->condition, &state->mutex));
  pthread_cleanup_pop(0);
  return unused;
}

int main(void) {
  state = allocate(sizeof *state);
  *state = (struct state){PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP, PTHREAD_COND_INITIALIZER, 0};
  pthread_t thread = start_thread(wait_forever, NULL);
  await_sleep(&waiter);
  CHECK_OK(pthread_mutex_lock(&state->mutex));
  CHECK_EQ(state->value++, 1);
  CHECK_OK(pthread_cancel(thread));
  CHECK_OK(pthread_mutex_unlock(&state->mutex));
  CHECK(join_thread(thread) == PTHREAD_CANCELED);
  CHECK_OK(pthread_mutex_trylock(&state->mutex));
  CHECK_EQ(state->value, 3);
}
