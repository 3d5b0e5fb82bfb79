// A malloc'ed condition variable keeps its clock, and a wait that times out still sees what changed
// meanwhile.
#include <errno.h>
#include <pthread.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

struct state {
  pthread_mutex_t mutex;
  pthread_cond_t condition;
  int value;
};
static struct state* state;

static void* change_silently(void* unused) {
  CHECK_OK(pthread_mutex_lock(&state->mutex));
  state->value++;
  CHECK_OK(pthread_mutex_unlock(&state->mutex));
  return unused;
}

static void wait_out(clockid_t clock) {
  struct timespec limit = from_now(clock, 5);
  int result = clock == CLOCK_MONOTONIC
                   ? pthread_cond_timedwait(&state->condition, &state->mutex, &limit)
                   : pthread_cond_clockwait(&state->condition, &state->mutex, clock, &limit);
  if (result == 0) return;
  CHECK_EQ(result, ETIMEDOUT);
  struct timespec now = from_now(clock, 0);
  CHECK(now.tv_sec > limit.tv_sec || (now.tv_sec == limit.tv_sec && now.tv_nsec >= limit.tv_nsec));
}

int main(void) {
  state = allocate(sizeof *state);
  pthread_condattr_t attributes;
  CHECK_OK(pthread_condattr_init(&attributes));
  CHECK_OK(pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC));
  CHECK_OK(pthread_cond_init(&state->condition, &attributes));
  CHECK_OK(pthread_mutex_init(&state->mutex, NULL));
  CHECK_OK(pthread_mutex_lock(&state->mutex));
  for (int round = 1; round <= 2; round++) {
    pthread_t thread = start_thread(change_silently, NULL);
    while (state->value != round) wait_out(round == 1 ? CLOCK_MONOTONIC : CLOCK_REALTIME);
    join_thread(thread);
  }
  CHECK_OK(pthread_mutex_unlock(&state->mutex));
}
