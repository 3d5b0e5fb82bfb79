// A pending signal, a timer aimed at main and a signalfd in an epoll set all date from before the first
// thread.
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/signals.h"
#include "../common/threading.h"

static atomic_int handled;
static int set, signals;

static void handle(int signal) { handled += signal == SIGUSR1; }

static void* read_through_a_duplicate(void* unused) {
  struct epoll_event event;
  struct signalfd_siginfo info;
  CHECK_OK(kill(getpid(), SIGTERM));
  CHECK(epoll_wait(set, &event, 1, -1) == 1 && event.data.u64 == 0xabcdef0123);
  CHECK(read(dup(signals), &info, sizeof info) == sizeof info && info.ssi_signo == SIGTERM);
  CHECK_EQ(epoll_wait(set, &event, 1, 0), 0);
  return unused;
}

static void check_signalfd(void) {
  block_signal(SIGTERM);
  sigset_t wanted = set_of(SIGTERM);
  signals = signalfd(-1, &wanted, 0);
  set = epoll_create1(0);
  CHECK_OK(epoll_ctl(set, EPOLL_CTL_ADD, signals, &(struct epoll_event){EPOLLIN, {.u64 = 0xabcdef0123}}));
  block_signal(SIGUSR1);
  CHECK_OK(raise(SIGUSR1));
  run_in_thread(read_through_a_duplicate, NULL);
  unblock_signal(SIGUSR1);
  CHECK_EQ(handled, 1);
}

static void check_timer(void) {
  struct sigevent event = {
      .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1, ._sigev_un._tid = gettid()};
  timer_t timer;
  CHECK_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
  start_thread(sleep_forever, NULL);
  CHECK_OK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL));
  await_value(&handled, 1);
  _exit(0);
}

int main(void) {
  set_handler(SIGUSR1, handle, 0);
  pid_t child = fork_or_fail();
  if (child == 0) check_timer();
  CHECK_OK(exit_code_of(child));
  check_signalfd();
}
