// An action that one thread sets holds for threads that already run, and so does its reset by SA_RESETHAND.
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static atomic_int step, handled;

static void handle(int signal) { handled = signal; }

static void* worker(void* unused) {
  await_value(&step, 1);
  CHECK_OK(raise(SIGUSR1));
  CHECK_EQ(handled, SIGUSR1);
  CHECK_OK(raise(SIGTERM));
  set_handler(SIGUSR2, handle, 0);
  return unused;
}

int main(void) {
  pthread_t thread = start_thread(worker, NULL);
  set_handler(SIGUSR1, handle, SA_RESETHAND);
  set_handler(SIGTERM, SIG_IGN, 0);
  step = 1;
  join_thread(thread);

  struct sigaction action;
  CHECK_OK(sigaction(SIGUSR1, NULL, &action));
  CHECK(action.sa_handler == SIG_DFL);
  CHECK_OK(raise(SIGUSR2));
  CHECK_EQ(handled, SIGUSR2);
}
