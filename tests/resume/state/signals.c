// Actions, masks, pending signals, a handler that is running, and timers come back.
#include <sys/signalfd.h>
#include <sys/time.h>

#include "../job.h"

static char alternate[1 << 17];
static volatile sig_atomic_t handled;

static void stop_inside(int signal) {
  const char* here = __builtin_frame_address(0);
  CHECK(here > alternate && here < alternate + sizeof alternate);
  stop_and_resume();
  handled = signal;
}

static int take(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  siginfo_t info;
  CHECK_EQ(sigwaitinfo(&set, &info), signal);
  return info.si_value.sival_int;
}

static timer_t make_timer(int value) {
  timer_t timer;
  struct sigevent event = {
      .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN + value, .sigev_value.sival_int = value};
  CHECK_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
  return timer;
}

int main(void) {
  sigset_t blocked, found;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGUSR1);
  CHECK_OK(sigprocmask(SIG_SETMASK, &blocked, NULL));
  CHECK_OK(sigaltstack(&(stack_t){alternate, 0, sizeof alternate}, NULL));
  CHECK_OK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stop_inside, .sa_flags = SA_ONSTACK}, NULL));
  for (int value = 1; value <= 2; value++)
    CHECK_OK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = value}));
  sigemptyset(&found);
  sigaddset(&found, SIGUSR2);
  const int reader = signalfd(-1, &found, 0);
  CHECK_OK(raise(SIGUSR2));

  CHECK_OK(timer_delete(make_timer(1)));
  timer_t repeating = make_timer(2), distant = make_timer(3);
  CHECK_OK(timer_settime(repeating, 0, &(struct itimerspec){{0, 1000000}, {0, 1000000}}, NULL));
  CHECK_OK(timer_settime(distant, 0, &(struct itimerspec){{0, 0}, {1000, 0}}, NULL));
  CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL));
  CHECK_OK(raise(SIGUSR1));

  CHECK_EQ(handled, SIGUSR1);
  CHECK_OK(sigprocmask(SIG_SETMASK, NULL, &found));
  CHECK(sigismember(&found, SIGUSR2) && !sigismember(&found, SIGUSR1));
  for (int value = 1; value <= 2; value++) CHECK_EQ(take(SIGRTMIN), value);
  struct signalfd_siginfo record;
  CHECK(read(reader, &record, sizeof record) == sizeof record && record.ssi_signo == SIGUSR2);
  for (int round = 0; round < 3; round++) CHECK_EQ(take(SIGRTMIN + 2), 2), take(SIGALRM);
  struct itimerspec left;
  CHECK_OK(timer_gettime(distant, &left));
  CHECK(left.it_value.tv_sec > 900 && left.it_value.tv_sec < 1000);
}
