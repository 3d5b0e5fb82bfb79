// medley FILE SEED: makes random calls on a mapped file, and prints all that they give.
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "../../bench/common/random.h"
#include "../conformance/common/threading.h"

enum { kPage = 4096, kLargest = 96 * kPage, kLongest = 3 * kPage, kDescriptors = 5, kCalls = 3000 };

static const char* path;
static struct random dice;
static int descriptors[kDescriptors];
static unsigned char *view, buffer[kLongest];
static size_t view_size;

static long roll(long limit) { return random_below(&dice, limit); }

static uint64_t digest(const unsigned char* bytes, size_t size) {
  uint64_t sum = size;
  for (size_t i = 0; i < size; i++) sum = sum * 1099511628211U + bytes[i];
  return sum;
}

static size_t file_size(void) {
  struct stat status;
  struct statx extended;
  CHECK_OK(roll(2) ? stat(path, &status) : fstat(descriptors[roll(kDescriptors)], &status));
  CHECK_OK(statx(AT_FDCWD, path, 0, STATX_SIZE, &extended));
  CHECK_EQ(extended.stx_size, status.st_size);
  return status.st_size;
}

static void map_view(void) {
  view = mmap(NULL, view_size = 1 + roll(kLargest), PROT_READ | PROT_WRITE, MAP_SHARED, descriptors[0], 0);
  CHECK(view != MAP_FAILED);
}

static void open_all(void) {
  static const int kFlags[] = {O_RDWR | O_CREAT, O_RDONLY, O_WRONLY, O_RDWR | O_APPEND};
  for (int i = 0; i < kDescriptors - 1; i++) CHECK((descriptors[i] = open(path, kFlags[i], 0600)) >= 0);
  descriptors[kDescriptors - 1] = dup(descriptors[0]);
  map_view();
}

static long look_through_another(int descriptor, int flags) {
  const size_t offset = roll(8) * kPage, size = file_size();
  unsigned char* other = mmap(NULL, kLargest, PROT_READ, flags, descriptor, offset);
  if (other == MAP_FAILED) return -1;
  const size_t visible = size <= offset ? 0 : size - offset < kLargest ? size - offset : kLargest;
  const long sum = digest(other, visible) >> 1;
  CHECK_OK(munmap(other, kLargest));
  return sum;
}

static long start_again(void) {
  CHECK_OK(munmap(view, view_size));
  for (int i = 0; i < kDescriptors; i++) CHECK_OK(close(descriptors[i]));
  return open_all(), 0;
}

static long make_call(int kind) {
  const int descriptor = descriptors[roll(kDescriptors)];
  const size_t size = roll(kLongest), offset = roll(kLargest), end = file_size();
  const size_t usable = end < view_size ? end : view_size;
  const size_t place = roll(usable), length = size < usable - place ? size : usable - place;
  const struct iovec parts[] = {{buffer + size / 3, size - size / 3}, {buffer, size / 3}};
  const int modes[] = {0, FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE};
  const bool is_rare = roll(20) == 0;
  switch (kind) {
    case 0: return read(descriptor, buffer, size);
    case 1: return write(descriptor, buffer, size);
    case 2: return pread(descriptor, is_rare && end > offset ? NULL : buffer, size, offset);
    case 3: return pwrite(descriptor, buffer, size, is_rare ? -1 : (off_t)offset);
    case 4: return readv(descriptor, parts, 2);
    case 5: return writev(descriptor, parts, 2);
    case 6: return preadv2(descriptor, parts, 2, is_rare ? -1 : (off_t)offset, 0);
    case 7: return pwritev2(descriptor, parts, 2, offset, is_rare ? RWF_APPEND : 0);
    case 8: return lseek(descriptor, -(off_t)size, SEEK_END);
    case 9: return lseek(descriptor, offset, SEEK_SET);
    case 10: return ftruncate(descriptor, offset);
    case 11: return is_rare ? close(open(path, O_WRONLY | O_TRUNC)) : truncate(path, offset);
    case 12: return fallocate(descriptor, modes[roll(3)], offset, size);
    case 13: return memcpy(view + place, buffer, length), 0;
    case 14: return digest(view, usable) >> 1;
    case 15: return look_through_another(descriptor, roll(2) ? MAP_SHARED : MAP_PRIVATE);
    case 16: return madvise(view, view_size, MADV_DONTNEED);
    case 17: return fcntl(descriptors[3], F_SETFL, roll(2) ? O_APPEND : 0);
    case 18: return dup2(descriptors[roll(kDescriptors - 1)], descriptors[kDescriptors - 1]) < 0;
    case 19: return munmap(view, view_size), map_view(), 0;
    case 20: return view = mremap(view, view_size, offset + 1, MREMAP_MAYMOVE), view_size = offset + 1, 0;
    case 21: return !is_rare ? 0 : roll(2) ? fsync(descriptor) : msync(view, view_size, MS_SYNC);
    default: return is_rare ? start_again() : 0;
  }
}

static void* make_calls(void* unused) {
  for (int call = 0; call < kCalls / 3; call++) {
    const int kind = roll(23);
    memset(buffer, (int)roll(256), sizeof buffer);
    buffer[roll(64)] = call;
    const long result = make_call(kind);
    printf("%d: %ld %d %lx\n", kind, result, result < 0 ? errno : 0, digest(buffer, sizeof buffer));
  }
  return unused;
}

int main(int argc, char** argv) {
  CHECK(argc == 3);
  path = argv[1];
  dice = seeded(atol(argv[2]));
  open_all();
  make_calls(NULL);
  run_in_thread(make_calls, NULL);
  make_calls(NULL);
  return 0;
}
