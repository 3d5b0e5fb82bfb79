// exec ends threads that have been created but have yet to run.
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/threading.h"

enum { kReader = 50, kRounds = 10, kThreads = 8 };

// On one CPU, new threads wait for their turn.
static void keep_to_one_cpu(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  CHECK_OK(sched_setaffinity(0, sizeof one, &one));
}

int main(int argc, char** argv) {
  const long round = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
  // A surviving thread would keep the writing end open.
  struct pollfd closed = {kReader, POLLIN, 0};
  if (round > 0) CHECK_EQ(poll(&closed, 1, 10000), 1);
  if (round == kRounds) return puts("replaced") < 0;

  int channel[2];
  CHECK_OK(pipe2(channel, O_CLOEXEC));
  CHECK_EQ(dup2(channel[0], kReader), kReader);
  keep_to_one_cpu();
  char next[24];
  snprintf(next, sizeof next, "%ld", round + 1);
  for (int thread = 0; thread < kThreads; ++thread) start_thread(sleep_forever, NULL);
  CHECK_NEVER_RETURNS(execl(argv[0], argv[0], next, NULL));
  return 1;
}
