// Detached threads outlive their creators and free their own stacks, even ones too large for glibc's cache.
#include <pthread.h>
#include <semaphore.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kChain = 50 };
static sem_t finished;
static int* links;

static void* continue_chain(void* unused) {
  if (++*links == kChain) {
    CHECK_OK(sem_post(&finished));
    return unused;
  }
  pthread_attr_t attributes;
  CHECK_OK(pthread_attr_init(&attributes));
  CHECK_OK(pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED));
  CHECK_OK(pthread_attr_setstacksize(&attributes, *links % 2 == 0 ? 64 << 20 : 64 << 10));
  pthread_t thread;
  CHECK_OK(pthread_create(&thread, &attributes, continue_chain, NULL));
  return unused;
}

int main(void) {
  links = allocate(sizeof *links);
  CHECK_OK(sem_init(&finished, 0, 0));
  CHECK_OK(pthread_detach(start_thread(continue_chain, NULL)));
  CHECK_OK(sem_wait(&finished));
  CHECK_EQ(*links, kChain);
}
