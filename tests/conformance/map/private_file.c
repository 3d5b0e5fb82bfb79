// Writes to a MAP_PRIVATE file mapping, by workers or the kernel, reach every thread but never the file.
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/threading.h"

enum { kPages = 4 };
static int fd;
static char* mapping;

static void* write_own_byte(void* index) {
  mapping[(long)index] = 'w';
  CHECK_EQ(read(open("/dev/zero", O_RDONLY), mapping + kPage + (long)index, 1), 1);
  return NULL;
}

static void map_and_write(void) {
  mapping = map_or_fail(NULL, kPages * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd);
  CHECK_EQ(mapping[0], 'a');
  mapping[2 * kPage] = 'm';
  run_in_threads(3, write_own_byte);
  CHECK(all_bytes_are(mapping, 3, 'w') && all_bytes_are(mapping + kPage, 3, 0));
  CHECK(mapping[3] == 'a' && mapping[2 * kPage] == 'm' && mapping[3 * kPage] == 'a');
}

// The kernel is the first to write, in a call whose buffers only the driver knows.
static void map_for_the_kernel(void) {
  int* count = (int*)map_or_fail(NULL, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd);
  int* other = (int*)map_or_fail(NULL, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd);
  CHECK_EQ(close(-1), -1);
  CHECK_EQ(ioctl(fd, FIGETBSZ, other), 0);
  CHECK_EQ(ioctl(fd, FIGETBSZ, count), 0);
  CHECK_EQ(*count, *other);
}

int main(void) {
  fd = create_file(kPages * kPage, 'a');
  // Once before the first thread exists, and once after.
  map_and_write();
  map_and_write();
  map_for_the_kernel();
  CHECK(all_bytes_are(map_or_fail(NULL, kPages * kPage, PROT_READ, MAP_SHARED, fd), kPages * kPage, 'a'));
}
