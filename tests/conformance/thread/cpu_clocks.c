// A worker's time shows on its own clock, read from any thread, and on the process's even after it has gone.
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>

#include "../common/check.h"
#include "../common/threading.h"

enum { kBurnMs = 60 };
static atomic_int step;

static long milliseconds_on(clockid_t clock) {
  struct timespec time;
  CHECK_OK(clock_gettime(clock, &time));
  return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void* burn(void* burnt) {
  while (milliseconds_on(CLOCK_THREAD_CPUTIME_ID) < kBurnMs) continue;
  CHECK_OK(sem_post(burnt));
  await_value(&step, 1);
  return NULL;
}

static void* check_process_clock(void* unused) {
  CHECK(milliseconds_on(CLOCK_PROCESS_CPUTIME_ID) >= kBurnMs);
  CHECK(clock() >= kBurnMs * (CLOCKS_PER_SEC / 1000));
  return unused;
}

static void* do_nothing(void* unused) { return unused; }

int main(void) {
  sem_t burnt;
  CHECK_OK(sem_init(&burnt, 0, 0));
  // The first thread may cost its creator more than later ones.
  run_in_thread(do_nothing, NULL);
  long before = milliseconds_on(CLOCK_THREAD_CPUTIME_ID);
  pthread_t thread = start_thread(burn, &burnt);
  CHECK_OK(sem_wait(&burnt));
  CHECK(milliseconds_on(CLOCK_THREAD_CPUTIME_ID) - before < kBurnMs);
  clockid_t worker_clock;
  CHECK_OK(pthread_getcpuclockid(thread, &worker_clock));
  CHECK(milliseconds_on(worker_clock) >= kBurnMs);
  check_process_clock(NULL);
  step = 1;
  join_thread(thread);
  check_process_clock(NULL);
  run_in_thread(check_process_clock, NULL);
}
