// Socket calls write data, addresses, lengths and control messages into fresh malloc'ed memory.
#include <sys/socket.h>
#include <sys/uio.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"
#include "../common/untouched.h"

static void* worker(void* unused) {
  int* ends = untouched(2 * sizeof *ends);
  CHECK_OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
  CHECK_OK(setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)));
  for (int i = 0; i < 3; i++) CHECK_EQ(send(ends[1], "ssssssssssssssss", 16, 0), 16);

  char* data = untouched(16);
  CHECK(recv(ends[0], data, 16, 0) == 16 && all_bytes_are(data, 16, 's'));

  struct iovec part = {untouched(16), 16};
  struct msghdr message = {
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = untouched(64), .msg_controllen = 64};
  CHECK(recvmsg(ends[0], &message, 0) == 16 && all_bytes_are(part.iov_base, 16, 's'));
  CHECK(message.msg_controllen > 0);
  CHECK_EQ(((struct cmsghdr*)message.msg_control)->cmsg_type, SCM_CREDENTIALS);

  part.iov_base = untouched(16);
  struct mmsghdr batch = {.msg_hdr = {.msg_iov = &part, .msg_iovlen = 1}};
  CHECK(recvmmsg(ends[0], &batch, 1, 0, NULL) == 1 && all_bytes_are(part.iov_base, 16, 's'));

  struct sockaddr* address = untouched(sizeof *address);
  CHECK_OK(getsockname(ends[0], address, &(socklen_t){sizeof *address}));
  CHECK_EQ(address->sa_family, AF_UNIX);
  int* type = untouched(sizeof *type);
  CHECK_OK(getsockopt(ends[0], SOL_SOCKET, SO_TYPE, type, &(socklen_t){sizeof *type}));
  CHECK_EQ(*type, SOCK_DGRAM);
  return unused;
}

int main(void) {
  run_in_thread(worker, NULL);
  worker(NULL);
}
