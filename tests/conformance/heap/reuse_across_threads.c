// Threads free each other's blocks. A reused block is zero from calloc, and keeps no late write of its last
// owner.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kThreads = 4, kSlots = 16, kRounds = 500 };

struct slot {
  unsigned char* block;
  size_t size;
  unsigned char mark;
};
static struct slot slots[kSlots];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void* churn(void* index) {
  unsigned seed = (unsigned)(long)index;
  for (int round = 0; round < kRounds; round++) {
    struct slot fresh = {.size = 1 + rand_r(&seed) % (round % 16 == 0 ? 50000 : 200),
                         .mark = 1 + rand_r(&seed) % 200};
    fresh.block = allocate(fresh.size);
    CHECK(all_bytes_are(fresh.block, fresh.size, 0));
    memset(fresh.block, fresh.mark, fresh.size);

    struct slot* slot = &slots[rand_r(&seed) % kSlots];
    CHECK_OK(pthread_mutex_lock(&mutex));
    struct slot old = *slot;
    *slot = fresh;
    CHECK_OK(pthread_mutex_unlock(&mutex));

    if (old.block == NULL) continue;
    CHECK(all_bytes_are(old.block, old.size, old.mark));
    explicit_bzero(old.block, old.size / 2);
    free(old.block);
  }
  return NULL;
}

int main(void) { run_in_threads(kThreads, churn); }
