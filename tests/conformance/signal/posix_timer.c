// A POSIX timer is created, armed, awaited and deleted by four different threads. Expirations while its
// signal is pending count as overruns.
#include <signal.h>
#include <time.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static timer_t timer;

static void* create(void* unused) {
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_int = 42};
  CHECK_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
  return unused;
}

static void* arm(void* unused) {
  CHECK_OK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 5000000}, NULL));
  return unused;
}

static void* receive(void* unused) {
  sigset_t set = set_of(SIGUSR1);
  siginfo_t info;
  CHECK_EQ(sigwaitinfo(&set, &info), SIGUSR1);
  CHECK_EQ(info.si_code, SI_TIMER);
  CHECK_EQ(info.si_value.sival_int, 42);
  return unused;
}

static void check_overruns(void) {
  CHECK_OK(timer_settime(timer, 0, &(struct itimerspec){{0, 2000000}, {0, 2000000}}, NULL));
  const sigset_t set = set_of(SIGUSR1);
  siginfo_t info;
  for (int round = 0; round < 3; round++) {
    usleep(30000);
    CHECK_EQ(sigwaitinfo(&set, &info), SIGUSR1);
    CHECK_EQ(timer_getoverrun(timer), info.si_overrun);
  }
}

int main(void) {
  block_signal(SIGUSR1);
  run_in_thread(create, NULL);
  run_in_thread(arm, NULL);
  run_in_thread(receive, NULL);
  check_overruns();
  CHECK_OK(timer_delete(timer));
}
