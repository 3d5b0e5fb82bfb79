// The kernel goes on seeing a list of buffers that it has pinned before the first thread.
#include <stdint.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/ring.h"
#include "../common/threading.h"

int io_uring_register_buf_ring(int ring, void* buffers);

static struct ring ring;
static struct {
  char* address;
  uint32_t size;
  uint16_t id;
  atomic_ushort tail;
} * list;

static void* read_into_provided_buffer(void* unused) {
  list->address = allocate(list->size = 1);
  ++list->tail;
  queue_request(
      &ring,
      (struct io_uring_sqe){
          .opcode = IORING_OP_READ, .flags = IOSQE_BUFFER_SELECT, .fd = create_file(1, 'a'), .len = 1});
  CHECK_EQ(enter_ring(&ring, 1, 1), 1);
  CHECK_EQ(take_result(&ring), 1);
  CHECK_EQ(*list->address, 'a');
  return unused;
}

int main(void) {
  list = (void*)map_private(kPage);
  // Such lists came with Linux 5.19.
  if (set_up_ring(&ring, 0) && io_uring_register_buf_ring(ring.fd, list) == 0)
    run_in_thread(read_into_provided_buffer, NULL);
}
