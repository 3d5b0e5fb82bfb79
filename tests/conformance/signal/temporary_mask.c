// sigsuspend, ppoll, pselect and epoll_pwait let a signal to the process in for just as long as they wait.
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static atomic_int handled;

static void handle(int signal) {
  CHECK_EQ(signal, SIGUSR1);
  CHECK(getppid() >= 0);
  handled++;
}

static void* worker(void* unused) {
  sigset_t all_others;
  sigfillset(&all_others);
  sigdelset(&all_others, SIGUSR1);
  struct epoll_event event;
  CHECK_FAILS(sigsuspend(&all_others), EINTR);
  CHECK_FAILS(ppoll(NULL, 0, NULL, &all_others), EINTR);
  CHECK_FAILS(pselect(0, NULL, NULL, NULL, NULL, &all_others), EINTR);
  CHECK_FAILS(epoll_pwait(epoll_create1(0), &event, 1, -1, &all_others), EINTR);
  CHECK(is_blocked(SIGUSR1) && !is_blocked(SIGTERM));
  return unused;
}

int main(void) {
  set_handler(SIGUSR1, handle, SA_RESTART);
  block_signal(SIGUSR1);
  pthread_t thread = start_thread(worker, NULL);
  for (int i = 1; i <= 4; i++) {
    CHECK_OK(kill(getpid(), SIGUSR1));
    await_value(&handled, i);
  }
  join_thread(thread);
}
