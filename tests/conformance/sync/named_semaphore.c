// A named semaphore that one thread opens and unlinks hands malloc'ed data between others.
#include <fcntl.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/random.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static sem_t* semaphore;

static void* open_semaphore(void* unused) {
  // Pids repeat across namespaces that share /dev/shm, so the name is random.
  unsigned long random;
  CHECK_EQ(getrandom(&random, sizeof random, 0), sizeof random);
  char name[32];
  snprintf(name, sizeof name, "/case-%lx", random);
  semaphore = sem_open(name, O_CREAT | O_EXCL, 0600, 0);
  CHECK(semaphore != SEM_FAILED);
  CHECK_OK(sem_unlink(name));
  return unused;
}

static void* produce(void* value) {
  ++*(int*)value;
  CHECK_OK(sem_post(semaphore));
  return sleep_forever(NULL);
}

int main(void) {
  run_in_thread(open_semaphore, NULL);
  int* value = allocate(sizeof *value);
  *value = 41;
  start_thread(produce, value);
  CHECK_OK(sem_wait(semaphore));
  CHECK_EQ(*value, 42);
}
