// A signal to the group that another thread handles does not cut short a blocked write, writev or sendmsg.
#include <signal.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

enum { kSize = 1 << 20 };
static unsigned char data[kSize], received[kSize];
static int ends[2];
static atomic_int sender, handled;

static void handle(int signal) { handled += signal == SIGUSR1; }

static void* send_all(void* how) {
  struct iovec parts[] = {{data, 100}, {data + 100, kSize - 200}, {data + kSize - 100, 100}};
  block_signal(SIGUSR1);
  sender = gettid();
  if ((long)how == 0) CHECK_EQ(write(ends[1], data, kSize), kSize);
  if ((long)how == 1) CHECK_EQ(writev(ends[1], parts, 3), kSize);
  if ((long)how == 2)
    CHECK_EQ(sendmsg(ends[1], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, 0), kSize);
  return NULL;
}

int main(void) {
  setpgid(0, 0);
  set_handler(SIGUSR1, handle, 0);
  CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  for (int i = 0; i < kSize; i++) data[i] = i % 251;
  for (long how = 0; how < 3; how++) {
    sender = 0;
    pthread_t thread = start_thread(send_all, (void*)how);
    CHECK_EQ(recv(ends[0], received, 1, MSG_PEEK), 1);
    await_sleep(&sender);
    CHECK_OK(kill(0, SIGUSR1));
    await_value(&handled, (int)how + 1);
    await_sleep(&sender);
    CHECK_EQ(recv(ends[0], received, kSize, MSG_WAITALL), kSize);
    join_thread(thread);
    for (int i = 0; i < kSize; i++) CHECK_EQ(received[i], data[i]);
  }
}
