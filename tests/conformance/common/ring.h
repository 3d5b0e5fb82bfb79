// A small io_uring, used through its system calls. The cases that begin with ring_ need shared pages.
#pragma once

#include <linux/io_uring.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "check.h"

struct ring {
  int fd;
  struct io_uring_params layout;
  char* queues;
  struct io_uring_sqe* requests;
};

static inline void* map_ring_part(const struct ring* ring, size_t size, off_t offset) {
  void* part = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, ring->fd, offset);
  CHECK(part != MAP_FAILED);
  return part;
}

// Returns false where io_uring is switched off, as it is in containers.
static inline bool set_up_ring(struct ring* ring, unsigned flags) {
  enum { kEntries = 8 };
  *ring = (struct ring){.layout = {.flags = flags, .sq_thread_idle = 10}};
  ring->fd = (int)syscall(SYS_io_uring_setup, kEntries, &ring->layout);
  if (ring->fd < 0 && (errno == EPERM || errno == ENOSYS)) return false;
  CHECK(ring->fd >= 0);
  const size_t size = ring->layout.sq_off.array + kEntries * sizeof(unsigned);
  ring->queues = map_ring_part(ring, size, IORING_OFF_SQ_RING);
  ring->requests = map_ring_part(ring, kEntries * sizeof *ring->requests, IORING_OFF_SQES);
  return true;
}

static inline atomic_uint* ring_word(const struct ring* ring, unsigned offset) {
  return (atomic_uint*)(ring->queues + offset);
}

// The queue's array is all zeros, so each request takes the first place.
static inline void queue_request(struct ring* ring, struct io_uring_sqe request) {
  ring->requests[0] = request;
  ++*ring_word(ring, ring->layout.sq_off.tail);
}

static inline long enter_ring(const struct ring* ring, unsigned requests, unsigned results) {
  const unsigned flags = IORING_ENTER_SQ_WAKEUP | (results != 0 ? IORING_ENTER_GETEVENTS : 0);
  return syscall(SYS_io_uring_enter, ring->fd, requests, results, flags, NULL, 0);
}

static inline int take_result(struct ring* ring) {
  atomic_uint* head = ring_word(ring, ring->layout.cq_off.head);
  CHECK(*head != *ring_word(ring, ring->layout.cq_off.tail));
  const struct io_uring_cqe* results = (void*)(ring->queues + ring->layout.cq_off.cqes);
  const int result = results[*head % ring->layout.cq_entries].res;
  ++*head;
  return result;
}

static inline int run_request(struct ring* ring, int operation, int fd, void* buffer, unsigned size) {
  queue_request(ring,
                (struct io_uring_sqe){.opcode = operation, .fd = fd, .addr = (long)buffer, .len = size});
  CHECK_EQ(enter_ring(ring, 1, 1), 1);
  return take_result(ring);
}
