// Rings that were set up before the first thread go on: their kernel threads, their requests that are under
// way, and the buffers that they have pinned.
#include <sys/uio.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/ring.h"
#include "../common/servant.h"

static struct ring pinning, polled, waiting;
static struct iovec buffers[3];

static void* use_pinned_buffers(void* unused) {
  static char next = 'a';
  for (int i = 0; i < 3; i++, next++) {
    const int file = create_file(1, 0);
    char* buffer = buffers[i].iov_base;
    struct io_uring_sqe request = {
        .opcode = IORING_OP_WRITE_FIXED, .fd = file, .addr = (long)buffer, .len = 1, .buf_index = i};
    *buffer = next;
    queue_request(&pinning, request);
    CHECK(enter_ring(&pinning, 1, 1) == 1 && take_result(&pinning) == 1);
    *buffer = 0;
    request.opcode = IORING_OP_READ_FIXED;
    queue_request(&pinning, request);
    CHECK(enter_ring(&pinning, 1, 1) == 1 && take_result(&pinning) == 1);
    CHECK_EQ(*buffer, next);
    CHECK_EQ(run_request(&polled, IORING_OP_READ, file, buffer = allocate(1 << 20), 1), 1);
    CHECK_EQ(*buffer, next);
  }
  return unused;
}

int main(void) {
  if (!set_up_ring(&pinning, 0) || !set_up_ring(&waiting, 0) || !set_up_ring(&polled, IORING_SETUP_SQPOLL))
    return 0;
  buffers[0] = (struct iovec){map_private(kPage), kPage};
  buffers[1] = (struct iovec){allocate(100), 100};
  char local[100];
  buffers[2] = (struct iovec){local, sizeof local};
  CHECK_OK(syscall(SYS_io_uring_register, pinning.fd, IORING_REGISTER_BUFFERS, buffers, 3));
  int ends[2];
  CHECK_OK(pipe(ends));
  char* awaited = allocate(1 << 20);
  queue_request(&waiting, (struct io_uring_sqe){
                              .opcode = IORING_OP_READ, .fd = ends[0], .addr = (long)awaited, .len = 1});
  CHECK_EQ(enter_ring(&waiting, 1, 0), 1);

  start_servant();
  CHECK_EQ(write(ends[1], "w", 1), 1);
  CHECK(enter_ring(&waiting, 0, 1) == 0 && take_result(&waiting) == 1 && *awaited == 'w');
  run_everywhere(use_pinned_buffers);
}
