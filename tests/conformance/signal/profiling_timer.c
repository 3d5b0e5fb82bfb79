// A profiling timer that main sets counts the time that a worker burns while main sleeps.
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static atomic_int ticks;

static void handle(int signal) {
  CHECK_EQ(signal, SIGPROF);
  ticks++;
}

static void* burn(void* unused) {
  while (ticks < 3) continue;
  return unused;
}

int main(void) {
  set_handler(SIGPROF, handle, SA_RESTART);
  struct timeval period = {.tv_usec = 5000};
  CHECK_OK(setitimer(ITIMER_PROF, &(struct itimerval){period, period}, NULL));
  run_in_thread(burn, NULL);
  CHECK_OK(setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL));
}
