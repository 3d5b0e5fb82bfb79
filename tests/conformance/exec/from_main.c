// exec from main, while others run, ends them and keeps the process's children.
#include <errno.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/children.h"
#include "../common/heap.h"
#include "../common/threading.h"

int main(int argc, char** argv) {
  if (argc > 1) {
    CHECK_EQ(exit_code_of((pid_t)strtol(argv[1], NULL, 10)), 9);
    CHECK_FAILS(waitpid(-1, NULL, 0), ECHILD);
    expect_exit(6);
    CHECK_NEVER_RETURNS(execl("/bin/sh", "sh", "-c", "exit 6", NULL));
  }
  start_bystander();
  start_thread(sleep_forever, NULL);
  pid_t child = fork_or_fail();
  if (child == 0) _exit(9);
  char* pid = allocate(16);
  snprintf(pid, 16, "%d", child);
  CHECK_NEVER_RETURNS(execl("/proc/self/exe", argv[0], pid, NULL));
}
