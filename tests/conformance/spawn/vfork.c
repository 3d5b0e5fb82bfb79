// vfork suspends only its caller, until the child execs or exits, and the child writes the caller's memory.
#include <errno.h>
#include <unistd.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/children.h"
#include "../common/threading.h"

static int run(const char* program) {
  volatile int exec_error = 0;
  pid_t child = vfork();
  if (child == 0) {
    execl(program, program, "-c", "exit 3", NULL);
    exec_error = errno;
    _exit(127);
  }
  CHECK(child > 0);
  CHECK_EQ(exit_code_of(child), exec_error == 0 ? 3 : 127);
  return exec_error;
}

static void* worker(void* unused) {
  CHECK_OK(run("/bin/sh"));
  CHECK_EQ(run("/no/such/program"), ENOENT);
  return unused;
}

int main(void) {
  start_bystander();
  run_in_threads(2, worker);
  worker(NULL);
  stop_bystander();
}
