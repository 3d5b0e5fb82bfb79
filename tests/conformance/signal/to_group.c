// A signal to the process group, as from Ctrl-C, runs the handler once however many threads there are.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/signals.h"
#include "../common/threading.h"

enum { kThreads = 4, kRounds = 10 };
static atomic_int handled, flushed;

static void handle(int signal) {
  if (signal == SIGRTMIN) {
    handled++;
  } else {
    flushed++;
  }
}

static void signal_group_from_child(void) {
  pid_t child = fork_or_fail();
  if (child == 0) {
    set_handler(SIGRTMIN, SIG_IGN, 0);
    _exit(kill(0, SIGRTMIN));
  }
  CHECK_OK(exit_code_of(child));
}

int main(void) {
  if (getpgrp() != getpid()) CHECK_OK(setpgid(0, 0));
  // Real-time signals queue, so a duplicate cannot hide by merging.
  set_handler(SIGRTMIN, handle, 0);
  set_handler(SIGRTMIN + 1, handle, 0);
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; i++) threads[i] = start_thread(sleep_forever, NULL);

  for (int round = 1; round <= kRounds; round++) {
    if (round % 2 == 0) {
      CHECK_OK(kill(0, SIGRTMIN));
    } else {
      signal_group_from_child();
    }
    while (handled < round) sched_yield();
    // A thread that has handled a later signal has no copy of the first left.
    for (int i = 0; i < kThreads; i++) CHECK_OK(pthread_kill(threads[i], SIGRTMIN + 1));
    await_value(&flushed, round * kThreads);
    CHECK_EQ(handled, round);
  }
}
