// Timers on the program's CPU time that are set before the first thread count every thread. One that has
// expired stays so in the program that an exec starts.
#include <sys/time.h>

#include "../common/burning.h"
#include "../common/check.h"
#include "../common/signals.h"

static atomic_int rings;

static void ring(int signal, siginfo_t* info, void* context) {
  (void)context;
  if (signal == SIGUSR1) CHECK(info->si_code == SI_TIMER && info->si_value.sival_ptr == &rings);
  rings++;
}

static void* burn_until_both_ring(void* unused) {
  while (rings < 2) CHECK(nanoseconds_on(CLOCK_THREAD_CPUTIME_ID) < 3000 * kMillisecond);
  return unused;
}

int main(int argc, char** argv) {
  if (argc > 1) {
    struct itimerval left;
    CHECK_OK(getitimer(ITIMER_PROF, &left));
    CHECK(!timerisset(&left.it_value));
    return 0;
  }
  set_info_handler(SIGUSR1, ring, SA_RESTART);
  set_info_handler(SIGPROF, ring, SA_RESTART);
  timer_t timer;
  struct sigevent event = {
      .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_ptr = &rings};
  CHECK_OK(timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer));
  CHECK_OK(timer_settime(timer, 0, &(struct itimerspec){{0, 0}, {0, 150 * kMillisecond}}, NULL));
  CHECK_OK(setitimer(ITIMER_PROF, &(struct itimerval){{0, 0}, {0, 150000}}, NULL));
  run_in_thread(burn_until_both_ring, NULL);
  CHECK_NEVER_RETURNS(execl(argv[0], argv[0], "replaced", NULL));
}
