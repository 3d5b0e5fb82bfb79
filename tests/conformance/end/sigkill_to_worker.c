// SIGKILL to one thread ends the whole program.
#include <pthread.h>
#include <signal.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/threading.h"

int main(void) {
  start_bystander();
  pthread_t thread = start_thread(sleep_forever, NULL);
  expect_signal(SIGKILL);
  CHECK_OK(pthread_kill(thread, SIGKILL));
  join_thread(thread);
  return 1;
}
