// Stands in for liburing, with the name of one of its functions.
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

int io_uring_register_buf_ring(int ring, void* buffers) {
  enum { kRegisterBufferRing = 22 };
  const uint64_t description[5] = {(uintptr_t)buffers, 1};
  return (int)syscall(SYS_io_uring_register, ring, kRegisterBufferRing, description, 1);
}
