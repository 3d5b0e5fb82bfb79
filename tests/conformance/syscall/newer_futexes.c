// The futex calls of Linux 5.16 and 6.7 either reach other threads, or are all missing.
#include <linux/futex.h>
#include <sys/syscall.h>

#include "../common/check.h"
#include "../common/threading.h"

enum { kWake = 454, kWait = 455, kRequeue = 456, kWaitMany = 449, kPrivateWord = 2 | FUTEX_PRIVATE_FLAG };
static const unsigned long kAnyBit = FUTEX_BITSET_MATCH_ANY;
static unsigned word;
static atomic_int sleeper;

static void* sleep_on_word(void* unused) {
  sleeper = gettid();
  CHECK_OK(syscall(kWait, &word, 0UL, kAnyBit, kPrivateWord, NULL, CLOCK_MONOTONIC));
  return unused;
}

static void* do_nothing(void* unused) { return unused; }

int main(void) {
  run_in_thread(do_nothing, NULL);
  if (syscall(kWake, &word, kAnyBit, 1, kPrivateWord) == 0) {
    CHECK_FAILS(syscall(kWaitMany, NULL, 0, 0, NULL, 0), EINVAL);
    pthread_t thread = start_thread(sleep_on_word, NULL);
    await_sleep(&sleeper);
    CHECK_EQ(syscall(kWake, &word, kAnyBit, 1, kPrivateWord), 1);
    join_thread(thread);
  } else {
    const int missing = errno;
    CHECK_FAILS(syscall(kWait, &word, 1UL, kAnyBit, kPrivateWord, NULL, CLOCK_MONOTONIC), missing);
    CHECK_FAILS(syscall(kRequeue, NULL, 0, 0, 0), missing);
  }
}
