// A thread inherits its creator's mask and then keeps its own. A handler's mask lasts until it returns.
#include <signal.h>
#include <stdatomic.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static atomic_int handled;

static void handle(int signal) {
  CHECK_EQ(is_blocked(signal), signal == SIGUSR1);
  CHECK_EQ(is_blocked(SIGSEGV), signal == SIGUSR1);
  block_signal(SIGQUIT);
  handled++;
}

static void* worker(void* unused) {
  CHECK(is_blocked(SIGHUP) && !is_blocked(SIGINT));
  unblock_signal(SIGHUP);
  block_signal(SIGINT);
  CHECK_OK(raise(SIGUSR1));
  CHECK_OK(raise(SIGUSR2));
  CHECK(is_blocked(SIGINT) && !is_blocked(SIGUSR1) && !is_blocked(SIGSEGV) && !is_blocked(SIGQUIT));
  return unused;
}

int main(void) {
  struct sigaction action = {.sa_handler = handle};
  sigfillset(&action.sa_mask);
  CHECK_OK(sigaction(SIGUSR1, &action, NULL));
  set_handler(SIGUSR2, handle, SA_NODEFER);
  block_signal(SIGHUP);
  run_in_thread(worker, NULL);
  CHECK_EQ(handled, 2);
  CHECK(is_blocked(SIGHUP) && !is_blocked(SIGINT));
}
