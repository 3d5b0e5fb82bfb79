// getrusage counts a worker's time as the process's own, and not as a child's.
#include <sys/resource.h>

#include "../common/check.h"
#include "../common/threading.h"

enum { kBurnMs = 50 };

static long milliseconds_used(int who) {
  struct rusage usage;
  CHECK_OK(getrusage(who, &usage));
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
         (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
}

static void* burn(void* unused) {
  while (milliseconds_used(RUSAGE_THREAD) < kBurnMs) continue;
  return unused;
}

static void* check_usage(void* unused) {
  CHECK(milliseconds_used(RUSAGE_SELF) >= kBurnMs);
  CHECK_EQ(milliseconds_used(RUSAGE_CHILDREN), 0);
  return unused;
}

int main(void) {
  run_in_thread(burn, NULL);
  check_usage(NULL);
  run_in_thread(check_usage, NULL);
}
