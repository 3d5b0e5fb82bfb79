// A sleep on the process's or another thread's CPU clock ends once that has used the time, or a handler has
// run.
#include "../common/burning.h"
#include "../common/check.h"
#include "../common/signals.h"

static atomic_int done;
static clockid_t mains_clock;

static void check_sleeps(clockid_t clock) {
  const struct timespec span = {0, 20 * kMillisecond};
  const long start = nanoseconds_on(clock);
  CHECK_OK(clock_nanosleep(clock, 0, &span, NULL));
  CHECK(nanoseconds_on(clock) - start >= span.tv_nsec);
  const struct timespec end = from_now(clock, 20);
  CHECK_OK(clock_nanosleep(clock, TIMER_ABSTIME, &end, NULL));
  CHECK(nanoseconds_on(clock) >= end.tv_sec * 1000 * kMillisecond + end.tv_nsec);
  CHECK_EQ(clock_nanosleep(clock, 0, &(struct timespec){0, -1}, NULL), EINVAL);
}

static void* sleep_on_main(void* unused) {
  check_sleeps(mains_clock);
  done = 1;
  return unused;
}

static void ignore(int signal) { (void)signal; }

int main(void) {
  // The next thread may get a process that has already used some time.
  run_in_thread(burn_milliseconds, (void*)30);
  pthread_t burner = start_thread(burn_until_set, &done);
  clockid_t burners_clock;
  CHECK_OK(pthread_getcpuclockid(burner, &burners_clock));
  check_sleeps(burners_clock);
  check_sleeps(CLOCK_PROCESS_CPUTIME_ID);
  done = 1;
  join_thread(burner);

  done = 0;
  CHECK_OK(pthread_getcpuclockid(pthread_self(), &mains_clock));
  pthread_t sleeper = start_thread(sleep_on_main, NULL);
  burn_until_set(&done);
  join_thread(sleeper);

  set_handler(SIGALRM, ignore, SA_RESTART);
  ualarm(10000, 10000);
  struct timespec left = {0};
  CHECK_EQ(clock_nanosleep(CLOCK_PROCESS_CPUTIME_ID, 0, &(struct timespec){100, 0}, &left), EINTR);
  CHECK(left.tv_sec >= 90 && left.tv_sec <= 100);
}
