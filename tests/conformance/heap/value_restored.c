// A thread puts back the value that it last wrote, after another changed it, and that counts as a write.
#include <semaphore.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kRounds = 200 };
static sem_t turns[2];
static volatile char* byte;

static void* alternate(void* argument) {
  long side = (long)argument;
  for (int i = 0; i < kRounds; i++) {
    CHECK_OK(sem_wait(&turns[side]));
    CHECK_EQ(*byte, side);
    *byte = (char)(1 - side);
    CHECK_OK(sem_post(&turns[1 - side]));
  }
  return NULL;
}

int main(void) {
  byte = allocate(1);
  CHECK_OK(sem_init(&turns[0], 0, 1));
  CHECK_OK(sem_init(&turns[1], 0, 0));
  run_in_threads(2, alternate);
  CHECK_EQ(*byte, 0);
}
