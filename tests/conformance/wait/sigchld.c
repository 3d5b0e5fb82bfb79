// The end of a worker's child raises SIGCHLD in the process. If that is ignored, the child is reaped unseen.
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/signals.h"
#include "../common/threading.h"

static atomic_int reaped;

static void reap(int signal, siginfo_t* info, void* context) {
  CHECK(signal == SIGCHLD && context != NULL);
  CHECK(info->si_code == CLD_EXITED && info->si_status == 5);
  CHECK_EQ(exit_code_of(info->si_pid), 5);
  reaped = info->si_pid;
}

static void* fork_and_await_handler(void* unused) {
  block_signal(SIGCHLD);
  pid_t child = fork_or_fail();
  if (child == 0) _exit(5);
  await_value(&reaped, child);
  return unused;
}

static void* fork_and_find_nothing(void* unused) {
  if (fork_or_fail() == 0) _exit(5);
  CHECK_FAILS(wait(NULL), ECHILD);
  return unused;
}

int main(void) {
  set_info_handler(SIGCHLD, reap, SA_RESTART);
  run_in_thread(fork_and_await_handler, NULL);
  set_handler(SIGCHLD, SIG_IGN, 0);
  run_in_thread(fork_and_find_nothing, NULL);
}
