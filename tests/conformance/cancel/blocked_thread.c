// Cancelling a thread that is blocked in any kind of wait runs its cleanup handlers, innermost first.
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kKinds = 5 };
static int channel[2];
static sem_t semaphore;
static pthread_t sleeper;
static atomic_int victim;
static int* cleaned;

static void clean_up(void* digit) { *cleaned = *cleaned * 10 + (int)(long)digit; }

static void block_in(long kind) {
  char byte;
  switch (kind) {
    case 0: CHECK(read(channel[0], &byte, 1) >= 0); break;
    case 1: CHECK_OK(sem_wait(&semaphore)); break;
    case 2: CHECK_OK(nanosleep(&(struct timespec){.tv_sec = 1000}, NULL)); break;
    case 3: CHECK_OK(poll(NULL, 0, -1)); break;
    default: join_thread(sleeper);
  }
}

static void* worker(void* kind) {
  pthread_cleanup_push(clean_up, (void*)2);
  pthread_cleanup_push(clean_up, (void*)1);
  victim = gettid();
  block_in((long)kind);
  pthread_cleanup_pop(0);
  pthread_cleanup_pop(0);
  return NULL;
}

int main(void) {
  CHECK_OK(pipe(channel));
  CHECK_OK(sem_init(&semaphore, 0, 0));
  sleeper = start_thread(sleep_forever, NULL);
  for (long kind = 0; kind < kKinds; kind++) {
    cleaned = allocate(sizeof *cleaned);
    victim = 0;
    pthread_t thread = start_thread(worker, (void*)kind);
    await_sleep(&victim);
    CHECK_OK(pthread_cancel(thread));
    CHECK(join_thread(thread) == PTHREAD_CANCELED);
    CHECK_EQ(*cleaned, 12);
  }
}
