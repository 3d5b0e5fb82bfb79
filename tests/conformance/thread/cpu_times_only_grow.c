// No CPU time ever goes back, whichever thread reads it, and threads never count as children.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/times.h>

#include "../common/burning.h"
#include "../common/check.h"
#include "../common/heap.h"

enum { kTouched = 32 << 20 };
static clockid_t mains_clock;
static long last[6];

static void check_grows(int index, long value) {
  CHECK(value >= last[index]);
  last[index] = value;
}

static long microseconds(struct timeval time) { return time.tv_sec * 1000000 + time.tv_usec; }

static void* read_times(void* unused) {
  struct rusage usage;
  struct tms ticks;
  CHECK_OK(getrusage(RUSAGE_SELF, &usage));
  CHECK(times(&ticks) != -1);
  check_grows(0, microseconds(usage.ru_utime));
  check_grows(1, microseconds(usage.ru_stime));
  check_grows(2, ticks.tms_utime);
  check_grows(3, usage.ru_minflt);
  check_grows(4, nanoseconds_on(mains_clock));
  check_grows(5, nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID));
  return unused;
}

// Time in the kernel and outside it take turns, so that their ratio keeps changing.
static void* work(void* in_kernel) {
  static char buffer[1 << 16];
  int zeros = open("/dev/zero", O_RDONLY);
  gettid();
  for (int round = 0; round < 40; round++) {
    for (int i = 0; in_kernel != NULL && i < 100; i++) CHECK(read(zeros, buffer, sizeof buffer) > 0);
    for (volatile int i = 0; in_kernel == NULL && i < 200000; i++) continue;
    read_times(NULL);
  }
  CHECK_OK(close(zeros));
  return NULL;
}

static void* touch_memory(void* unused) {
  memset(allocate(kTouched), 1, kTouched);
  __asm__ volatile("" : : : "memory");
  return unused;
}

int main(void) {
  CHECK_OK(pthread_getcpuclockid(pthread_self(), &mains_clock));
  for (long round = 0; round < 8; round++) {
    run_in_thread(work, (void*)(round % 2));
    read_times(NULL);
  }
  run_in_thread(touch_memory, NULL);
  struct rusage usage;
  CHECK_OK(getrusage(RUSAGE_SELF, &usage));
  CHECK(usage.ru_maxrss >= kTouched / 1024);
  CHECK_OK(getrusage(RUSAGE_CHILDREN, &usage));
  CHECK_OK(microseconds(usage.ru_utime) + microseconds(usage.ru_stime) + usage.ru_minflt + usage.ru_maxrss);
}
