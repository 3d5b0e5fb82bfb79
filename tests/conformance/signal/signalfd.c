// A worker reads the process's signals from a signalfd, both blocking in read and after poll.
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static int fd;
static atomic_int reader;

static void* receive(void* polls) {
  reader = gettid();
  if (polls != NULL) CHECK_EQ(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1), 1);
  struct signalfd_siginfo info;
  CHECK_EQ(read(fd, &info, sizeof info), sizeof info);
  CHECK_EQ(info.ssi_signo, SIGTERM);
  CHECK_EQ(info.ssi_pid, getpid());
  return NULL;
}

int main(void) {
  block_signal(SIGTERM);
  sigset_t set = set_of(SIGTERM);
  fd = signalfd(-1, &set, 0);
  CHECK(fd >= 0);
  for (long polls = 0; polls < 2; polls++) {
    reader = 0;
    pthread_t thread = start_thread(receive, (void*)polls);
    await_sleep(&reader);
    CHECK_OK(kill(getpid(), SIGTERM));
    join_thread(thread);
  }
}
