// Calls that never restart are not interrupted when another thread maps, forks, or gets an ignored signal.
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <time.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static int channel[2];
static atomic_int sleepers[4], finished;

static void* in_poll(void* tid) {
  *(atomic_int*)tid = gettid();
  CHECK_EQ(poll(&(struct pollfd){.fd = channel[0], .events = POLLIN}, 1, -1), 1);
  return NULL;
}

static void* in_epoll(void* tid) {
  int epoll = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, channel[0], &event));
  *(atomic_int*)tid = gettid();
  CHECK_EQ(epoll_wait(epoll, &event, 1, 100000), 1);
  return NULL;
}

static void* in_select(void* tid) {
  fd_set readable;
  FD_ZERO(&readable);
  FD_SET(channel[0], &readable);
  *(atomic_int*)tid = gettid();
  CHECK_EQ(select(channel[0] + 1, &readable, NULL, NULL, NULL), 1);
  return NULL;
}

static void* in_nanosleep(void* tid) {
  *(atomic_int*)tid = gettid();
  while (!finished) CHECK_OK(nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL));
  return NULL;
}

static void* disturb(void* unused) {
  char* page = map_private(kPage);
  CHECK_OK(mprotect(page, kPage, PROT_NONE));
  CHECK_OK(munmap(page, kPage));
  CHECK_OK(kill(getpid(), SIGWINCH));
  pid_t child = fork_or_fail();
  if (child == 0) _exit(0);
  CHECK_OK(exit_code_of(child));
  return unused;
}

int main(void) {
  CHECK_OK(pipe(channel));
  ThreadBody* bodies[] = {in_poll, in_epoll, in_select, in_nanosleep};
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) {
    threads[i] = start_thread(bodies[i], &sleepers[i]);
    await_sleep(&sleepers[i]);
  }
  for (int i = 0; i < 5; i++) disturb(NULL);
  finished = 1;
  CHECK_EQ(write(channel[1], "x", 1), 1);
  for (int i = 0; i < 4; i++) join_thread(threads[i]);
}
