// poll, select, epoll, ioctl and wait write their results into malloc'ed memory that another thread prepared.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/threading.h"
#include "../common/untouched.h"

static int* channel;
static struct pollfd* request;
static fd_set* readable;

static void* worker(void* unused) {
  CHECK_EQ(poll(request, 1, -1), 1);
  CHECK_EQ(select(channel[1] + 1, readable, NULL, NULL, NULL), 1);
  int epoll = epoll_create1(0);
  CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, channel[0], &(struct epoll_event){EPOLLIN, {.u32 = 42}}));
  struct epoll_event* events = untouched(4 * sizeof *events);
  CHECK(epoll_wait(epoll, events, 4, -1) == 1 && events[0].data.u32 == 42);
  int* waiting = untouched(sizeof *waiting);
  CHECK(ioctl(channel[0], FIONREAD, waiting) == 0 && *waiting == 3);

  pid_t child = fork_or_fail();
  if (child == 0) _exit(5);
  int* status = untouched(sizeof *status);
  CHECK_EQ(wait4(child, status, 0, untouched(sizeof(struct rusage))), child);
  CHECK_EQ(WEXITSTATUS(*status), 5);
  return unused;
}

int main(void) {
  channel = untouched(2 * sizeof *channel);
  CHECK_OK(pipe(channel));
  CHECK_EQ(write(channel[1], "abc", 3), 3);
  request = untouched(sizeof *request);
  *request = (struct pollfd){.fd = channel[0], .events = POLLIN};
  readable = untouched(sizeof *readable);
  FD_ZERO(readable);
  FD_SET(channel[0], readable);
  FD_SET(channel[1], readable);
  run_in_thread(worker, NULL);
  CHECK_EQ(request->revents, POLLIN);
  CHECK(FD_ISSET(channel[0], readable) && !FD_ISSET(channel[1], readable));
}
