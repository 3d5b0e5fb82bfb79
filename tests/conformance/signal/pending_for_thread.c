// A signal that is pending for one thread reaches no other, and goes when that thread does.
#include <errno.h>
#include <signal.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static void* leave_pending(void* unused) {
  block_signal(SIGTERM);
  CHECK_OK(raise(SIGTERM));
  sigset_t pending;
  CHECK_OK(sigpending(&pending));
  CHECK_EQ(sigismember(&pending, SIGTERM), 1);
  return unused;
}

static void* find_none(void* unused) {
  sigset_t set = set_of(SIGUSR1);
  CHECK_FAILS(sigtimedwait(&set, NULL, &(struct timespec){0, 0}), EAGAIN);
  unblock_signal(SIGUSR1);
  return unused;
}

int main(void) {
  run_in_thread(leave_pending, NULL);

  block_signal(SIGUSR1);
  CHECK_OK(raise(SIGUSR1));
  run_in_thread(find_none, NULL);
  sigset_t set = set_of(SIGUSR1);
  CHECK_EQ(sigtimedwait(&set, NULL, &(struct timespec){0, 0}), SIGUSR1);
}
