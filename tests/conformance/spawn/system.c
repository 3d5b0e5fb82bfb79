// system works from several threads at once, and reports exit codes and signals.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static void* worker(void* index) {
  char* command = allocate(32);
  snprintf(command, 32, "exit %ld", (long)index);
  int status = system(command);
  CHECK(WIFEXITED(status));
  CHECK_EQ(WEXITSTATUS(status), index);
  status = system("kill -TERM $$");
  CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
  free(command);
  return NULL;
}

int main(void) {
  start_bystander();
  run_in_threads(3, worker);
  worker(NULL);
  stop_bystander();
}
