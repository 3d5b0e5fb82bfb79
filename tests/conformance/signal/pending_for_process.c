// A signal that every thread blocks stays pending for all of them, until one unblocks it.
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static atomic_int handled_by;

static void handle(int signal) {
  CHECK_EQ(signal, SIGUSR1);
  handled_by = gettid();
}

static bool is_pending(void) {
  sigset_t pending;
  CHECK_OK(sigpending(&pending));
  return sigismember(&pending, SIGUSR1) == 1;
}

static void* send_signal(void* unused) {
  CHECK_OK(kill(getpid(), SIGUSR1));
  return unused;
}

static void* take_signal(void* unused) {
  CHECK(is_pending());
  unblock_signal(SIGUSR1);
  CHECK_EQ(handled_by, gettid());
  return unused;
}

int main(void) {
  set_handler(SIGUSR1, handle, 0);
  block_signal(SIGUSR1);
  run_in_thread(send_signal, NULL);
  CHECK(is_pending());
  CHECK_EQ(handled_by, 0);
  run_in_thread(take_signal, NULL);
  CHECK(!is_pending());
}
