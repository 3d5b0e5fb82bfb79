// The test gives each run a monotonic clock that is days from the last one's. The job's own goes on, and so
// do its deadlines and its CPU time.
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "../job.h"

static const clockid_t kClocks[] = {CLOCK_MONOTONIC, CLOCK_MONOTONIC_COARSE,   CLOCK_MONOTONIC_RAW,
                                    CLOCK_BOOTTIME,  CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID};
enum { kClockCount = sizeof kClocks / sizeof *kClocks };
static const long kHour = 3600000000000;
static atomic_int is_over;

static void* watch_clock(void* unused) {
  for (long last = nanoseconds(CLOCK_MONOTONIC), now; !is_over; last = now) {
    now = nanoseconds(CLOCK_MONOTONIC);
    CHECK(now >= last && now < last + kHour);
  }
  return unused;
}

static void expect_reached(struct timespec deadline) {
  CHECK(nanoseconds(CLOCK_MONOTONIC) >= deadline.tv_sec * 1000000000 + deadline.tv_nsec);
}

static void wait_for_deadlines(void) {
  struct itimerspec setting = {.it_value = from_now(CLOCK_MONOTONIC, 5)};
  CHECK_OK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &setting.it_value, NULL));
  expect_reached(setting.it_value);

  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  CHECK_OK(pthread_mutex_lock(&mutex));
  for (int round = 0; round < 8; round++) {
    setting.it_value = from_now(CLOCK_MONOTONIC, 2);
    CHECK_EQ(pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, &setting.it_value), ETIMEDOUT);
    expect_reached(setting.it_value);
  }

  const int descriptor = timerfd_create(CLOCK_MONOTONIC, 0);
  setting.it_value = from_now(CLOCK_MONOTONIC, 5);
  CHECK_OK(timerfd_settime(descriptor, TFD_TIMER_ABSTIME, &setting, NULL));
  CHECK_EQ(read(descriptor, &(long){0}, sizeof(long)), sizeof(long));
  expect_reached(setting.it_value);

  timer_t timer;
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGALRM);
  CHECK_OK(timer_create(CLOCK_MONOTONIC, NULL, &timer));
  setting.it_value = from_now(CLOCK_MONOTONIC, 5);
  CHECK_OK(timer_settime(timer, TIMER_ABSTIME, &setting, NULL));
  CHECK_EQ(sigwaitinfo(&set, NULL), SIGALRM);
  expect_reached(setting.it_value);
}

static void* check_own_time(void* unused) {
  const long own = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
  CHECK(own <= nanoseconds(CLOCK_PROCESS_CPUTIME_ID));
  return unused;
}

// What the job's threads have used is not carried into a child's.
static void check_child(void) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    run_in_thread(check_own_time, NULL);
    _exit(0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGALRM);
  CHECK_OK(sigprocmask(SIG_BLOCK, &set, NULL));
  const pthread_t watcher = start_thread(watch_clock, NULL);
  while (nanoseconds(CLOCK_THREAD_CPUTIME_ID) < 50000000) {
  }
  timer_t budget;
  CHECK_OK(timer_create(CLOCK_PROCESS_CPUTIME_ID, NULL, &budget));
  CHECK_OK(timer_settime(budget, TIMER_ABSTIME, &(struct itimerspec){.it_value = {3600, 0}}, NULL));
  for (int run = 0; run < 2; run++) {
    long before[kClockCount];
    for (int i = 0; i < kClockCount; i++) before[i] = nanoseconds(kClocks[i]);
    const time_t date = time(NULL);
    stop_and_resume();
    for (int i = 0; i < kClockCount; i++) {
      struct timespec by_call;
      CHECK_OK(syscall(SYS_clock_gettime, kClocks[i], &by_call));
      const long after = nanoseconds(kClocks[i]);
      CHECK(by_call.tv_sec * 1000000000 + by_call.tv_nsec >= before[i] && after >= before[i] &&
            after < before[i] + kHour);
    }
    struct timeval day;
    CHECK_OK(gettimeofday(&day, NULL));
    CHECK(labs(time(NULL) - date) < 3600 && labs(day.tv_sec - date) < 3600);
    clockid_t watchers;
    CHECK_OK(pthread_getcpuclockid(watcher, &watchers));
    CHECK(nanoseconds(watchers) > 0);
    struct itimerspec left;
    CHECK_OK(timer_gettime(budget, &left));
    CHECK(left.it_value.tv_sec > 3000 &&
          left.it_value.tv_sec * 1000000000 + left.it_value.tv_nsec <= kHour - before[4]);
    wait_for_deadlines();
  }
  is_over = 1;
  join_thread(watcher);
  check_child();
}
