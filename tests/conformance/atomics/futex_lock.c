// A home-made lock, built from a malloc'ed word and private futexes, guards malloc'ed data.
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/tally.h"
#include "../common/threading.h"

enum { kFree, kTaken, kContended };
static atomic_int* word;
static struct tally* tally;

static void lock(void) {
  int expected = kFree;
  if (atomic_compare_exchange_strong(word, &expected, kTaken)) return;
  while (atomic_exchange(word, kContended) != kFree)
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, kContended, NULL);
}

static void unlock(void) {
  if (atomic_exchange(word, kFree) == kContended) CHECK(syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1) >= 0);
}

static void* count(void* unused) {
  for (int i = 0; i < kTallyRounds; i++) {
    lock();
    tally_add(tally);
    unlock();
  }
  return unused;
}

int main(void) {
  word = allocate(sizeof *word);
  tally = allocate(sizeof *tally);
  run_in_threads(kTallyThreads, count);
  CHECK_EQ(tally_read(tally), kTallyTotal);
}
