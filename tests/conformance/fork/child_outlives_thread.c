// A child belongs to the process: it outlives the thread that forked it, and any thread can wait for it.
#include <sys/wait.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/threading.h"

static int channel[2];
static pid_t child;

static void* fork_child(void* unused) {
  pid_t parent = getpid();
  pid_t forked = fork_or_fail();
  if (forked == 0) {
    char byte;
    CHECK_EQ(read(channel[0], &byte, 1), 1);
    CHECK_EQ(getppid(), parent);
    _exit(7);
  }
  child = forked;
  return unused;
}

static void* reap_child(void* unused) {
  CHECK_EQ(waitpid(child, NULL, WNOHANG), 0);
  CHECK_EQ(write(channel[1], "x", 1), 1);
  siginfo_t info;
  CHECK_OK(waitid(P_ALL, 0, &info, WEXITED | WNOWAIT));
  CHECK(info.si_pid == child && info.si_status == 7);
  CHECK_EQ(exit_code_of(child), 7);
  return unused;
}

int main(void) {
  CHECK_OK(pipe(channel));
  run_in_thread(fork_child, NULL);
  run_in_thread(reap_child, NULL);
  run_in_thread(fork_child, NULL);
  reap_child(NULL);
  fork_child(NULL);
  run_in_thread(reap_child, NULL);
}
