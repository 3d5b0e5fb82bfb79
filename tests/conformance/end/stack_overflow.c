// A worker that overflows its stack ends the program by SIGSEGV.
#include <pthread.h>
#include <signal.h>

#include "../common/check.h"
#include "../common/threading.h"

static long recurse(long depth) {
  volatile char frame[256];
  frame[0] = 1;
  return depth == 0 ? 0 : recurse(depth - 1) + frame[0];
}

static void* overflow(void* unused) {
  expect_signal(SIGSEGV);
  CHECK_NEVER_RETURNS(recurse(1L << 40));
  return unused;
}

int main(void) {
  pthread_attr_t attributes;
  CHECK_OK(pthread_attr_init(&attributes));
  CHECK_OK(pthread_attr_setstacksize(&attributes, 1 << 18));
  pthread_t thread;
  CHECK_OK(pthread_create(&thread, &attributes, overflow, NULL));
  join_thread(thread);
  return 1;
}
