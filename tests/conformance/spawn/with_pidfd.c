// clone gives a descriptor for the child, which any thread can wait with, even if the child ends without a
// signal.
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../common/check.h"
#include "../common/threading.h"

static void* start_and_wait(void* exit_signal) {
  int descriptor = -1;
  const long child = syscall(SYS_clone, CLONE_PIDFD | (long)exit_signal, 0, &descriptor, 0, 0);
  CHECK(child >= 0);
  if (child == 0) {
    usleep(20000);
    _exit(7);
  }
  siginfo_t info;
  CHECK_OK(waitid(P_PIDFD, descriptor, &info, WEXITED | __WALL));
  CHECK(info.si_pid == child && info.si_status == 7);
  CHECK_EQ(poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, 0), 1);
  CHECK_OK(close(descriptor));
  return NULL;
}

int main(void) {
  for (long exit_signal = 0; exit_signal <= SIGCHLD; exit_signal += SIGCHLD) {
    run_in_thread(start_and_wait, (void*)exit_signal);
    start_and_wait((void*)exit_signal);
  }
}
