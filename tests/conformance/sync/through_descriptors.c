// Malloc'ed data passes between threads with nothing but a pipe one way and an eventfd, under epoll, the
// other.
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static int requests[2];
static int replies;

static void* serve(void* unused) {
  for (long* value; read(requests[0], &value, sizeof value) == sizeof value;) {
    *value *= 2;
    CHECK_OK(eventfd_write(replies, 1));
  }
  return unused;
}

int main(void) {
  CHECK_OK(pipe(requests));
  replies = eventfd(0, 0);
  int epoll = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN | EPOLLET};
  CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, replies, &event));
  pthread_t thread = start_thread(serve, NULL);
  long* value = allocate(sizeof *value);
  for (long i = 1; i <= kHotCalls; i++) {
    *value = i;
    CHECK_EQ(write(requests[1], &value, sizeof value), sizeof value);
    CHECK_EQ(epoll_wait(epoll, &event, 1, -1), 1);
    CHECK_EQ(*value, 2 * i);
  }
  CHECK_OK(close(requests[1]));
  join_thread(thread);
}
