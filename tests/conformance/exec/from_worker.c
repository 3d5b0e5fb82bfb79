// exec from a worker keeps the pid, that thread's mask and ignored signals, and ends every other thread.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

enum { kReader = 50 };

static void* replace_program(void* program) {
  char pid[16];
  snprintf(pid, sizeof pid, "%d", getpid());
  block_signal(SIGUSR1);
  block_signal(SIGSYS);
  set_handler(SIGUSR2, SIG_IGN, 0);
  CHECK_NEVER_RETURNS(execl(program, program, pid, NULL));
  return NULL;
}

static void* after_exec(void* pid) {
  CHECK_EQ(getpid(), strtol(pid, NULL, 10));
  CHECK(is_blocked(SIGUSR1) && is_blocked(SIGSYS) && !is_blocked(SIGTERM));
  CHECK(signal(SIGUSR2, SIG_DFL) == SIG_IGN);
  // A surviving thread would keep the writing end open.
  char byte;
  CHECK_EQ(read(kReader, &byte, 1), 0);
  CHECK_FAILS(wait(NULL), ECHILD);
  puts("replaced");
  return NULL;
}

int main(int argc, char** argv) {
  if (argc > 1) {
    run_in_thread(after_exec, argv[1]);
    return 0;
  }
  int channel[2];
  CHECK_OK(pipe2(channel, O_CLOEXEC));
  CHECK_EQ(dup2(channel[0], kReader), kReader);
  start_bystander();
  start_thread(sleep_forever, NULL);
  run_in_thread(replace_program, argv[0]);
  return 1;
}
