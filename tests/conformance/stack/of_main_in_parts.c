// Main's stack still grows after a lock on a buffer, or a fork, has split it into several mappings.
#include <sys/mman.h>
#include <sys/wait.h>

#include "../common/check.h"
#include "../common/threading.h"

static void* do_nothing(void* unused) { return unused; }

__attribute__((noinline)) static void lock_a_buffer(void) {
  char buffer[5 * 4096] = {0};
  CHECK_OK(mlock(buffer + sizeof buffer / 2, 1));
}

__attribute__((noinline)) static void descend(int kibibytes) {
  volatile char frame[1024];
  frame[0] = (char)kibibytes;
  if (kibibytes > 1) descend(kibibytes - 1);
  CHECK(frame[0] == (char)kibibytes);
}

int main(void) {
  lock_a_buffer();
  run_in_thread(do_nothing, NULL);
  descend(2000);
  const pid_t child = fork();
  if (child == 0) {
    run_in_thread(do_nothing, NULL);
    descend(6000);
    _exit(0);
  }
  int status = -1;
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  CHECK_EQ(status, 0);
}
