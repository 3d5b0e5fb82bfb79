// One critical section writes every other page of a large block, and another thread sees them all.
#include <pthread.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/threading.h"

enum { kPages = 8192 };
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char* block;

static void* scatter(void* parity) {
  CHECK_OK(pthread_mutex_lock(&mutex));
  for (size_t page = (size_t)parity; page < kPages; page += 2) block[page * kPage + page % kPage] = 1;
  CHECK_OK(pthread_mutex_unlock(&mutex));
  return NULL;
}

int main(void) {
  block = allocate(kPages * kPage);
  run_in_threads(2, scatter);
  for (size_t page = 0; page < kPages; page++) CHECK_EQ(block[page * kPage + page % kPage], 1);
}
