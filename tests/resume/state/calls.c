// Calls that were waiting go on as if nothing had happened, and so does code that holds values in registers.
#include <fenv.h>
#include <poll.h>

#include "../job.h"

enum { kLongWrite = 1 << 20, kSleepers = 5 };

static int empty[2], full[2];
static atomic_int ids[kSleepers], is_spinning, is_over;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;

static void* sleep_in_call(void* argument) {
  static unsigned char bytes[kLongWrite];
  const long which = (long)argument;
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  CHECK_OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
  // Half of them come through a site that has been patched.
  for (int i = 0; i < kHotCalls && which % 2 == 0; i++)
    CHECK(poll(NULL, 0, 0) == 0 && write(full[1], "", 0) == 0);
  ids[which] = gettid();
  if (which == 0) {
    for (int i = 0; i < kLongWrite; i++) bytes[i] = i % 251;
    CHECK_EQ(write(full[1], bytes, kLongWrite), kLongWrite);
  } else if (which == 1) {
    expect_text(empty[0], "late");
  } else if (which == 2) {
    CHECK_EQ(poll(&(struct pollfd){empty[0], 0, 0}, 1, 600000), 1);
  } else if (which == 3) {
    CHECK_EQ(sigwaitinfo(&set, NULL), SIGUSR1);
  } else {
    const struct timespec deadline = from_now(CLOCK_MONOTONIC, 600000);
    CHECK_OK(pthread_mutex_lock(&mutex));
    while (!is_over) CHECK_OK(pthread_cond_clockwait(&condition, &mutex, CLOCK_MONOTONIC, &deadline));
    CHECK_OK(pthread_mutex_unlock(&mutex));
  }
  return NULL;
}

static void* spin(void* unused) {
  CHECK_OK(fesetround(FE_UPWARD));
  const long in[4] = {11, 22, 33, 44};
  long out[4] = {0};
  long double held = 0.125L;
  const bool has_avx = __builtin_cpu_supports("avx");
  if (has_avx) {
    __asm__ volatile("vmovdqu %4, %%ymm9\n movl $1, %2\n 1: cmpl $0, %3\n je 1b\n vmovdqu %%ymm9, %0"
                     : "=m"(out), "+t"(held), "=m"(is_spinning)
                     : "m"(is_over), "m"(in)
                     : "xmm9");
  }
  is_spinning = 1;
  await_value(&is_over, 1);
  CHECK(!has_avx || memcmp(in, out, sizeof in) == 0);
  CHECK(held == 0.125L && fegetround() == FE_UPWARD);
  return unused;
}

int main(void) {
  CHECK_OK(pipe(empty) | pipe(full));
  pthread_t threads[kSleepers + 1];
  for (long i = 0; i < kSleepers; i++) {
    threads[i] = start_thread(sleep_in_call, (void*)i);
    await_sleep(&ids[i]);
  }
  threads[kSleepers] = start_thread(spin, NULL);
  await_value(&is_spinning, 1);
  stop_and_resume();
  stop_and_resume();

  write_text(empty[1], "late");
  CHECK_OK(close(empty[1]) | pthread_kill(threads[3], SIGUSR1));
  for (long done = 0; done < kLongWrite;) {
    unsigned char bytes[4096];
    const long count = read(full[0], bytes, sizeof bytes);
    CHECK(count > 0);
    for (long i = 0; i < count; i++, done++) CHECK_EQ(bytes[i], done % 251);
  }
  CHECK_OK(pthread_mutex_lock(&mutex));
  is_over = 1;
  CHECK_OK(pthread_cond_signal(&condition) | pthread_mutex_unlock(&mutex));
  for (int i = 0; i <= kSleepers; i++) join_thread(threads[i]);
}
