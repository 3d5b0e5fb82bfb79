// When several threads wait for any child, each child is reported exactly once.
#include <errno.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/threading.h"

enum { kChildren = 12 };
static atomic_int times_reported[kChildren];

static void* fork_child(void* code) {
  if (fork_or_fail() == 0) _exit((int)(long)code);
  return NULL;
}

static void* reap(void* unused) {
  int status;
  while (wait(&status) > 0) {
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) < kChildren);
    times_reported[WEXITSTATUS(status)]++;
  }
  CHECK_EQ(errno, ECHILD);
  return unused;
}

int main(void) {
  run_in_threads(kChildren, fork_child);
  run_in_threads(3, reap);
  for (int i = 0; i < kChildren; i++) CHECK_EQ(times_reported[i], 1);
}
