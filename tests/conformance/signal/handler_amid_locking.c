// A handler writes the heap and posts a semaphore while its thread is busy locking and allocating.
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/heap.h"
#include "../common/signals.h"

enum { kSignals = 200, kStride = 1000 };
static sem_t handled;
static int* marks;
static atomic_int next_mark;

static void handle(int signal) {
  marks[next_mark++ * (size_t)kStride] = signal;
  CHECK_OK(sem_post(&handled));
}

int main(void) {
  marks = allocate(sizeof *marks * kSignals * kStride);
  CHECK_OK(sem_init(&handled, 0, 0));
  set_handler(SIGUSR1, handle, 0);
  start_bystander();
  for (size_t i = 0; i < kSignals; i++) {
    CHECK_OK(pthread_kill(bystander, SIGUSR1));
    CHECK_OK(sem_wait(&handled));
    CHECK_EQ(marks[i * kStride], SIGUSR1);
  }
  stop_bystander();
}
