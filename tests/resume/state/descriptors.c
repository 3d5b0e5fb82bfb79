// Descriptors come back at their numbers, with their offsets, flags, contents and locks.
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/timerfd.h>

#include "../job.h"

static long count_of(int descriptor) {
  long count = 0;
  CHECK_EQ(read(descriptor, &count, sizeof count), sizeof count);
  return count;
}

int main(void) {
  CHECK_OK(mkdir("inner", 0700) | chdir("inner"));
  umask(027);
  CHECK_OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
  put_file("file", O_CREAT, "abcdefgh");
  const int file = open("file", O_RDWR | O_CLOEXEC), apart = open("file", O_RDONLY), copy = dup2(file, 200);
  const int directory = open(".", O_RDONLY | O_DIRECTORY);
  CHECK_EQ(lseek(file, 2, SEEK_SET), 2);
  CHECK_OK(flock(file, LOCK_EX) | fcntl(file, F_SETLK, &(struct flock){F_WRLCK, SEEK_SET, 1, 3, 0}));
  FILE* nameless = tmpfile();
  CHECK(nameless != NULL && fputs("no name", nameless) >= 0 && fflush(nameless) == 0);

  int ends[2], ended[2];
  CHECK_OK(pipe2(ends, O_NONBLOCK) | pipe(ended));
  write_text(ends[1], "queued");
  write_text(ended[1], "last");
  const int counter = eventfd(5, 0), semaphore = eventfd(2, EFD_SEMAPHORE | EFD_NONBLOCK);
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0), set = epoll_create1(0);
  CHECK_OK(timerfd_settime(timer, 0, &(struct itimerspec){{0, 1000000}, {0, 1}}, NULL));
  CHECK_OK(epoll_ctl(set, EPOLL_CTL_ADD, counter, &(struct epoll_event){EPOLLIN, {.u64 = 1UL << 40}}));
  CHECK_OK(close(ended[1]));
  stop_and_resume();
  stop_and_resume();

  CHECK_EQ(dup(STDERR_FILENO), ended[1]);
  CHECK(umask(0) == 027 && fcntl(file, F_GETFD) == FD_CLOEXEC && fcntl(copy, F_GETFD) == 0);
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_CORE, &limit) == 0 && limit.rlim_max == 0);
  CHECK_OK(access("file", F_OK) | faccessat(directory, "file", F_OK, 0));
  expect_text(copy, "cdefgh");
  expect_text(file, "");
  expect_text(apart, "abcdefgh");
  CHECK_FAILS(flock(apart, LOCK_SH | LOCK_NB), EWOULDBLOCK);
  struct flock probe = {F_RDLCK, SEEK_SET, 0, 0, 0};
  CHECK(fcntl(apart, F_OFD_GETLK, &probe) == 0 && probe.l_type == F_WRLCK && probe.l_start == 1 &&
        probe.l_len == 3);
  CHECK_EQ(lseek(fileno(nameless), -4, SEEK_CUR), 3);
  expect_text(fileno(nameless), "name");

  expect_text(ends[0], "queued");
  CHECK_FAILS(read(ends[0], &probe, 1), EAGAIN);
  write_text(ends[1], "more");
  expect_text(ends[0], "more");
  expect_text(ended[0], "last");
  expect_text(ended[0], "");
  struct epoll_event event;
  CHECK(epoll_wait(set, &event, 1, 0) == 1 && event.data.u64 == 1UL << 40);
  CHECK(count_of(counter) == 5 && count_of(semaphore) == 1 && count_of(semaphore) == 1);
  CHECK_FAILS(read(semaphore, &probe, sizeof(long)), EAGAIN);
  CHECK(count_of(timer) > 0 && count_of(timer) > 0);
}
