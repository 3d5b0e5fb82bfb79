// posix_spawn from a worker applies file actions to the child only, takes malloc'ed arguments, reports
// errors.
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/children.h"
#include "../common/heap.h"
#include "../common/threading.h"

static void* worker(void* unused) {
  int channel[2];
  CHECK_OK(pipe2(channel, O_CLOEXEC));
  posix_spawn_file_actions_t actions;
  CHECK_OK(posix_spawn_file_actions_init(&actions));
  CHECK_OK(posix_spawn_file_actions_adddup2(&actions, channel[1], STDOUT_FILENO));
  CHECK_OK(posix_spawn_file_actions_addclose(&actions, channel[0]));
  CHECK_OK(posix_spawn_file_actions_addchdir_np(&actions, "/dev"));
  char* script = allocate(16);
  snprintf(script, 16, "pwd -P");
  char* arguments[] = {"sh", "-c", script, NULL};

  pid_t child;
  CHECK_OK(posix_spawnp(&child, "sh", &actions, NULL, arguments, environ));
  CHECK_OK(exit_code_of(child));
  char output[16] = "";
  CHECK_EQ(read(channel[0], output, sizeof output - 1), 5);
  CHECK_OK(strcmp(output, "/dev\n"));
  CHECK(access("null", F_OK) != 0);

  CHECK_EQ(posix_spawn(&child, "/no/such/program", NULL, NULL, arguments, environ), ENOENT);
  CHECK_FAILS(wait(NULL), ECHILD);
  return unused;
}

int main(void) {
  start_bystander();
  run_in_thread(worker, NULL);
  worker(NULL);
  stop_bystander();
}
