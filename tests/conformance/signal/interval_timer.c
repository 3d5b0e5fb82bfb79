// alarm and setitimer belong to the process: they outlive the thread that set them, and any thread sees them.
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static atomic_int fired;

static void handle(int signal) { fired = signal; }

static void* set_distant_alarm(void* unused) {
  CHECK_EQ(alarm(1000), 0);
  return unused;
}

static void* set_short_timer(void* unused) {
  block_signal(SIGALRM);
  CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 10000}, NULL));
  return unused;
}

int main(void) {
  set_handler(SIGALRM, handle, 0);
  run_in_thread(set_distant_alarm, NULL);
  CHECK(alarm(0) > 900);
  run_in_thread(set_short_timer, NULL);
  await_value(&fired, SIGALRM);
}
