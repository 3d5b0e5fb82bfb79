// A fault while SIGSEGV is blocked ends the program, and its handler does not run.
#include <signal.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static void handle(int signal) { _exit(signal); }

static void* crash(void* nowhere) {
  block_signal(SIGSEGV);
  expect_signal(SIGSEGV);
  *(volatile int*)nowhere = 1;
  return NULL;
}

int main(void) {
  set_handler(SIGSEGV, handle, 0);
  run_in_thread(crash, NULL);
  return 1;
}
