// Threads are not children: wait finds none, and their ends raise no SIGCHLD.
#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static void* find_no_child(void* unused) {
  siginfo_t info;
  CHECK_FAILS(wait(NULL), ECHILD);
  CHECK_FAILS(waitpid(-1, NULL, WNOHANG | __WALL), ECHILD);
  CHECK_FAILS(waitid(P_ALL, 0, &info, WEXITED), ECHILD);
  return unused;
}

int main(void) {
  block_signal(SIGCHLD);
  start_thread(sleep_forever, NULL);
  run_in_threads(4, find_no_child);
  find_no_child(NULL);
  sigset_t set = set_of(SIGCHLD);
  CHECK_FAILS(sigtimedwait(&set, NULL, &(struct timespec){.tv_nsec = 10000000}), EAGAIN);
}
