// All threads have one pid, parent, group and session, and a thread id each.
#include <sys/syscall.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/threading.h"

static pid_t process, parent, session;

static void* check_identity(void* unused) {
  for (int i = 0; i < kHotCalls; i++) CHECK(getpid() == process && getppid() == parent);
  CHECK_EQ(syscall(SYS_getpid), process);
  CHECK_EQ(getsid(0), session);
  CHECK(gettid() != process);
  CHECK_OK(tgkill(process, gettid(), 0));
  CHECK_OK(tgkill(process, process, 0));
  return unused;
}

static void* lead_group(void* unused) {
  CHECK_OK(setpgid(0, 0));
  CHECK_EQ(getpgrp(), process);
  return unused;
}

static void check_process(void) {
  process = getpid();
  parent = getppid();
  session = getsid(0);
  run_in_threads(2, check_identity);
  CHECK_EQ(gettid(), process);
}

int main(void) {
  check_process();
  pid_t child = fork_or_fail();
  if (child == 0) {
    check_process();
    run_in_thread(lead_group, NULL);
    CHECK_EQ(getpgrp(), process);
    _exit(0);
  }
  CHECK_OK(exit_code_of(child));
}
