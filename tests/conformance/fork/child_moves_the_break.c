// A forked child goes on from the break that the threads left, in both directions.
#include <string.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/threading.h"

enum { kGrowth = 1 << 20, kStep = 4096 };

int main(void) {
  start_thread(sleep_forever, NULL);
  char* grown = memset(sbrk(kGrowth), 1, kGrowth);
  pid_t child = fork_or_fail();
  if (child == 0) {
    CHECK(sbrk(-kStep) == grown + kGrowth && sbrk(2 * kStep) == grown + kGrowth - kStep);
    CHECK(sbrk(0) == grown + kGrowth + kStep);
    grown[kGrowth + kStep - 1] = 2;
    CHECK_EQ(grown[0], 1);
    _exit(0);
  }
  CHECK_OK(exit_code_of(child));
}
