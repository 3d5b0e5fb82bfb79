// abort in a worker that holds a lock ends the whole program by SIGABRT, after a handler that returns.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void handle(int signal) { expect_signal(signal); }

static void* give_up(void* unused) {
  CHECK_OK(pthread_mutex_lock(&mutex));
  abort();
  return unused;
}

int main(void) {
  set_handler(SIGABRT, handle, 0);
  start_bystander();
  run_in_thread(give_up, NULL);
  return 1;
}
