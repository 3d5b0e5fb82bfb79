// Two spinlocks that share one malloc'ed word are independent, and guard malloc'ed data.
#include <errno.h>
#include <pthread.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/tally.h"
#include "../common/threading.h"

static pthread_spinlock_t* locks;
static struct tally* tally;

static void* count(void* unused) {
  CHECK_EQ(pthread_spin_trylock(&locks[1]), EBUSY);
  for (int i = 0; i < kTallyRounds; i++) {
    if (i % 2 == 0 || pthread_spin_trylock(&locks[0]) != 0) CHECK_OK(pthread_spin_lock(&locks[0]));
    tally_add(tally);
    CHECK_OK(pthread_spin_unlock(&locks[0]));
  }
  return unused;
}

int main(void) {
  locks = allocate(2 * sizeof *locks);
  tally = allocate(sizeof *tally);
  for (int i = 0; i < 2; i++) CHECK_OK(pthread_spin_init(&locks[i], PTHREAD_PROCESS_PRIVATE));
  CHECK_OK(pthread_spin_lock(&locks[1]));
  run_in_threads(kTallyThreads, count);
  CHECK_OK(pthread_spin_unlock(&locks[1]));
  CHECK_EQ(tally_read(tally), kTallyTotal);
}
