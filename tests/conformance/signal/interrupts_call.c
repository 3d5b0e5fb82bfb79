// Without SA_RESTART, a handler makes read, sem_wait and nanosleep fail with EINTR.
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/signals.h"
#include "../common/threading.h"

static int channel[2];
static atomic_int sleeper, finished;

static void handle(int signal) { CHECK_EQ(signal, SIGUSR1); }

static void* block_in_turn(void* unused) {
  sem_t* semaphore = allocate(sizeof *semaphore);
  CHECK_OK(sem_init(semaphore, 0, 0));
  sleeper = gettid();
  char byte;
  CHECK_FAILS(read(channel[0], &byte, 1), EINTR);
  CHECK_FAILS(sem_wait(semaphore), EINTR);
  struct timespec left;
  CHECK_FAILS(nanosleep(&(struct timespec){.tv_sec = 1000}, &left), EINTR);
  CHECK(left.tv_sec > 900);
  finished = 1;
  return sleep_forever(unused);
}

int main(void) {
  set_handler(SIGUSR1, handle, 0);
  CHECK_OK(pipe(channel));
  pthread_t thread = start_thread(block_in_turn, NULL);
  while (!finished) {
    await_sleep(&sleeper);
    CHECK_OK(pthread_kill(thread, SIGUSR1));
  }
}
