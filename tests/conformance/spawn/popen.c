// One thread opens a pipeline with popen and another reads and closes it. The shell's parent is the process.
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/threading.h"

static void* open_pipeline(void* unused) {
  CHECK(unused == NULL);
  return popen("echo $PPID; echo hello | tr a-z A-Z; exit 4", "r");
}

static void* read_pipeline(void* stream) {
  char line[32];
  CHECK(fgets(line, sizeof line, stream) != NULL);
  CHECK_EQ(strtol(line, NULL, 10), getpid());
  CHECK(fgets(line, sizeof line, stream) != NULL);
  CHECK_OK(strcmp(line, "HELLO\n"));
  int status = pclose(stream);
  CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 4);
  return NULL;
}

int main(void) {
  start_bystander();
  FILE* stream = run_in_thread(open_pipeline, NULL);
  CHECK(stream != NULL);
  run_in_thread(read_pipeline, stream);
  stop_bystander();
}
