// A timer with SIGEV_THREAD_ID signals the thread that it names, though another thread made it, and
// nobody once that has exited.
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static atomic_int target, handled_by;

static void handle(int signal) {
  CHECK_EQ(signal, SIGUSR1);
  handled_by = gettid();
}

static void* receive(void* unused) {
  target = gettid();
  return sleep_forever(unused);
}

static void* create_for_self(void* timer) {
  struct sigevent event = {
      .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1, ._sigev_un._tid = gettid()};
  CHECK_OK(timer_create(CLOCK_MONOTONIC, &event, timer));
  return NULL;
}

int main(void) {
  set_handler(SIGUSR1, handle, 0);
  start_thread(receive, NULL);
  await_sleep(&target);

  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1, ._sigev_un._tid = target};
  timer_t timer;
  CHECK_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
  CHECK_OK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000000}, NULL));
  while (handled_by == 0) sched_yield();
  CHECK_EQ(handled_by, target);

  run_in_thread(create_for_self, &timer);
  handled_by = 0;
  struct itimerspec setting = {.it_value.tv_nsec = 1000000};
  CHECK_OK(timer_settime(timer, 0, &setting, NULL));
  usleep(50000);
  CHECK_OK(timer_delete(timer));
  CHECK_EQ(handled_by, 0);
}
