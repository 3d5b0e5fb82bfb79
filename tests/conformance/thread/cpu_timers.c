// Timers on CPU time, and its limit, count all threads together, also when each uses only a little.
#include <sys/resource.h>
#include <sys/time.h>

#include "../common/burning.h"
#include "../common/check.h"
#include "../common/signals.h"

static atomic_int rings;
static atomic_int value_seen;

static void ring(int signal, siginfo_t* info, void* context) {
  (void)context;
  if (signal == SIGUSR1 && info->si_code == SI_TIMER) value_seen = info->si_value.sival_int;
  rings++;
}

static void* burn_briefly(void* unused) {
  gettid();
  burn_milliseconds((void*)30);
  return unused;
}

static void burn_in_short_threads_until(int count, long not_before) {
  while (rings < count) run_in_thread(burn_briefly, NULL);
  // The main thread alone would need far longer.
  const long now = nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID);
  CHECK(now >= not_before && now < 2 * not_before + 600 * kMillisecond);
}

static long in_milliseconds(long count) {
  return nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID) + count * kMillisecond;
}

static void check_posix_timer(timer_t timer) {
  struct itimerspec setting = {{0, 20 * kMillisecond}, {0, 50 * kMillisecond}};
  const long third_ring = in_milliseconds(90);
  CHECK_OK(timer_settime(timer, 0, &setting, NULL));
  burn_in_short_threads_until(3, third_ring);
  CHECK_EQ(value_seen, 42);
  CHECK_OK(timer_settime(timer, 0, &(struct itimerspec){{0, 0}, {100, 0}}, &setting));
  CHECK_EQ(setting.it_interval.tv_nsec, 20 * kMillisecond);
  CHECK(timer_gettime(timer, &setting) == 0 && setting.it_value.tv_sec >= 99);
  CHECK_OK(timer_delete(timer));
}

// Its process may have served an earlier thread.
static void* check_own_timer(void* unused) {
  timer_t timer;
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR2};
  CHECK_OK(timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer));
  CHECK_OK(timer_settime(timer, TIMER_ABSTIME, &(struct itimerspec){{0, 0}, {0, 30 * kMillisecond}}, NULL));
  burn_until_set(&rings);
  CHECK(nanoseconds_on(CLOCK_THREAD_CPUTIME_ID) >= 30 * kMillisecond);
  CHECK_OK(timer_delete(timer));
  return unused;
}

int main(void) {
  const int signals[] = {SIGUSR1, SIGUSR2, SIGPROF, SIGXCPU};
  for (int i = 0; i < 4; i++) set_info_handler(signals[i], ring, SA_RESTART);
  timer_t timer;
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_int = 42};
  CHECK_OK(timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer));
  run_in_thread(burn_milliseconds, (void*)40);
  run_in_thread(check_own_timer, NULL);
  rings = 0;
  check_posix_timer(timer);

  // These two count in ticks.
  rings = 0;
  long due = in_milliseconds(50);
  CHECK_OK(setitimer(ITIMER_PROF, &(struct itimerval){{0, 0}, {0, 200000}}, NULL));
  burn_in_short_threads_until(1, due);

  rings = 0;
  struct rlimit limit;
  CHECK_OK(getrlimit(RLIMIT_CPU, &limit));
  limit.rlim_cur = 1;
  CHECK_OK(setrlimit(RLIMIT_CPU, &limit));
  burn_in_short_threads_until(1, 500 * kMillisecond);
}
