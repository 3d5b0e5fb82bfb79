// Any thread of an ordinary user can send the program's credentials, as D-Bus clients do.
#include <sys/socket.h>

#include "../common/check.h"
#include "../common/threading.h"

static int ends[2];

static long send_as(pid_t pid) {
  union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(struct ucred))];
  } control = {{CMSG_LEN(sizeof(struct ucred)), SOL_SOCKET, SCM_CREDENTIALS}};
  const struct ucred credentials = {pid, getuid(), getgid()};
  memcpy(CMSG_DATA(&control.header), &credentials, sizeof credentials);
  struct iovec data = {"x", 1};
  const struct msghdr message = {NULL, 0, &data, 1, &control, sizeof control, 0};
  return sendmsg(ends[0], &message, 0);
}

static void* send_many(void* unused) {
  for (int i = 0; i < kHotCalls; i++) {
    char byte;
    CHECK_EQ(send_as(getpid()), 1);
    CHECK_EQ(read(ends[1], &byte, 1), 1);
  }
  if (geteuid() != 0) CHECK_FAILS(send_as(getpid() + 1000), EPERM);
  return unused;
}

int main(void) {
  CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  run_in_thread(send_many, NULL);
}
