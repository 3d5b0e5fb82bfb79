// A library whose constructor allocates and starts threads, before a preloaded library's constructor has run.
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static pthread_t server;
static sem_t request;
static int* value;

static void* initialise(void* unused) {
  *value = 1;
  return unused;
}

static void* serve(void* unused) {
  CHECK_OK(sem_wait(&request));
  *value *= 2;
  return unused;
}

__attribute__((constructor)) static void start_early(void) {
  value = allocate(sizeof *value);
  run_in_thread(initialise, NULL);
  CHECK_OK(sem_init(&request, 0, 0));
  server = start_thread(serve, NULL);
}

// Returns 2 * (1 + addend), computed by the thread that the constructor left running.
int ask_early_thread(int addend) {
  *value += addend;
  CHECK_OK(sem_post(&request));
  join_thread(server);
  int result = *value;
  free(value);
  return result;
}
