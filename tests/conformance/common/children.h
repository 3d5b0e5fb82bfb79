// Child processes.
#pragma once

#include <sys/wait.h>

#include "check.h"

// Never returns -1, which a later kill would take to mean every process.
static inline pid_t fork_or_fail(void) {
  pid_t child = fork();
  CHECK(child >= 0);
  return child;
}

static inline int status_of(pid_t child) {
  int status;
  CHECK_EQ(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), child);
  return status;
}

static inline int exit_code_of(pid_t child) {
  int status = status_of(child);
  CHECK(WIFEXITED(status));
  return WEXITSTATUS(status);
}
