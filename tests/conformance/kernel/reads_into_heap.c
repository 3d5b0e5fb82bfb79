// The read family fills fresh malloc'ed buffers, from cold and hot call sites, and another thread sees the
// data.
#include <sys/uio.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/threading.h"
#include "../common/untouched.h"

enum { kSize = 20000, kBuffers = 6 };
static int fd;
static char* buffers[kBuffers];

static void* fill(void* unused) {
  for (int i = 0; i < kBuffers; i++) buffers[i] = untouched(kSize);
  CHECK_OK(lseek(fd, 0, SEEK_SET));
  CHECK_EQ(read(fd, buffers[0], kSize), kSize);
  CHECK_EQ(pread(fd, buffers[1], kSize, 0), kSize);
  struct iovec* parts = allocate(2 * sizeof *parts);
  for (int i = 0; i < 2; i++) parts[i] = (struct iovec){buffers[2 + i], kSize};
  CHECK_EQ(readv(fd, parts, 2), 2 * kSize);
  parts[0].iov_base = buffers[4];
  CHECK_EQ(preadv(fd, parts, 1, 0), kSize);
  parts[0].iov_base = buffers[5];
  CHECK_EQ(preadv2(fd, parts, 1, 0, 0), kSize);
  for (int i = 0; i < kHotCalls; i++) CHECK_EQ(pread(fd, untouched(16), 16, 0), 16);
  return unused;
}

int main(void) {
  fd = create_file(3UL * kSize, 'k');
  for (int round = 0; round < 2; round++) {
    run_in_thread(fill, NULL);
    for (int i = 0; i < kBuffers; i++) CHECK(all_bytes_are(buffers[i], kSize, 'k'));
  }
}
