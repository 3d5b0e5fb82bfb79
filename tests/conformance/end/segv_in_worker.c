// A wild write in a worker ends the whole program by SIGSEGV.
#include <signal.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/threading.h"

static void* crash(void* nowhere) {
  expect_signal(SIGSEGV);
  *(volatile int*)nowhere = 1;
  return NULL;
}

int main(void) {
  start_bystander();
  run_in_thread(crash, NULL);
  return 1;
}
