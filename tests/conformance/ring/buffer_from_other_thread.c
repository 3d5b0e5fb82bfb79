// A request that waits can use a buffer that another thread maps and provides meanwhile.
#include <poll.h>
#include <sys/socket.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/ring.h"
#include "../common/threading.h"

static struct ring ring;
static int ends[2];
static atomic_int receiver;

static void* submit_and_sleep(void* unused) {
  queue_request(
      &ring, (struct io_uring_sqe){
                 .opcode = IORING_OP_POLL_ADD, .flags = IOSQE_IO_LINK, .fd = ends[0], .poll_events = POLLIN});
  ring.requests[1] =
      (struct io_uring_sqe){.opcode = IORING_OP_RECV, .flags = IOSQE_BUFFER_SELECT, .fd = ends[0], .len = 1};
  ring_word(&ring, ring.layout.sq_off.array)[1] = 1;
  ++*ring_word(&ring, ring.layout.sq_off.tail);
  CHECK_EQ(enter_ring(&ring, 2, 0), 2);
  receiver = gettid();
  return sleep_forever(unused);
}

int main(void) {
  CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  if (!set_up_ring(&ring, 0)) return 0;
  start_thread(submit_and_sleep, NULL);
  await_sleep(&receiver);
  char* buffer = map_private(1 << 20);
  const int count = 1;
  CHECK_OK(run_request(&ring, IORING_OP_PROVIDE_BUFFERS, count, buffer, 1));
  CHECK_EQ(write(ends[1], "a", 1), 1);
  CHECK_OK(enter_ring(&ring, 0, 2));
  CHECK(take_result(&ring) > 0);
  CHECK_EQ(take_result(&ring), 1);
  CHECK_EQ(*buffer, 'a');
}
