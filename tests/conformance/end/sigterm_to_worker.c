// A fatal signal that only a worker accepts ends the whole program.
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static atomic_int worker;

static void* accept_signal(void* unused) {
  unblock_signal(SIGTERM);
  worker = gettid();
  return sleep_forever(unused);
}

int main(void) {
  block_signal(SIGTERM);
  pthread_t thread = start_thread(accept_signal, NULL);
  await_sleep(&worker);
  expect_signal(SIGTERM);
  CHECK_OK(kill(getpid(), SIGTERM));
  join_thread(thread);
  return 1;
}
