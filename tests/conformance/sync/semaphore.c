// Malloc'ed semaphores run a ring buffer, with every form of wait, and report their values.
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kSlots = 4, kItems = 1000 };

struct ring {
  sem_t filled;
  sem_t empty;
  int slots[kSlots];
};

static void take(sem_t* semaphore, int way) {
  struct timespec limit = from_now(way == 2 ? CLOCK_REALTIME : CLOCK_MONOTONIC, 100000);
  if (way == 0) CHECK_OK(sem_wait(semaphore));
  if (way == 1 && sem_trywait(semaphore) != 0) CHECK_OK(sem_wait(semaphore));
  if (way == 2) CHECK_OK(sem_timedwait(semaphore, &limit));
  if (way == 3) CHECK_OK(sem_clockwait(semaphore, CLOCK_MONOTONIC, &limit));
}

static void* produce(void* argument) {
  struct ring* ring = argument;
  for (int i = 0; i < kItems; i++) {
    take(&ring->empty, i % 4);
    ring->slots[i % kSlots] = i;
    CHECK_OK(sem_post(&ring->filled));
  }
  return NULL;
}

int main(void) {
  struct ring* ring = allocate(sizeof *ring);
  CHECK_OK(sem_init(&ring->filled, 0, 0));
  CHECK_OK(sem_init(&ring->empty, 0, kSlots));
  pthread_t thread = start_thread(produce, ring);
  for (int i = 0; i < kItems; i++) {
    take(&ring->filled, i % 4);
    CHECK_EQ(ring->slots[i % kSlots], i);
    CHECK_OK(sem_post(&ring->empty));
  }
  join_thread(thread);
  int value;
  CHECK_OK(sem_getvalue(&ring->empty, &value));
  CHECK_EQ(value, kSlots);
  CHECK_FAILS(sem_trywait(&ring->filled), EAGAIN);
}
