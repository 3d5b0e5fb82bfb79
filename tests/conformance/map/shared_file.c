// A shared file mapping works in other threads after its descriptor is closed, and stays coherent with the
// file.
#include <sys/mman.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static int fd;

static void* map_and_close(void* unused) {
  CHECK(unused == NULL);
  int copy = dup(fd);
  char* mapping = map_or_fail(NULL, 2 * kPage, PROT_READ | PROT_WRITE, MAP_SHARED, copy);
  CHECK_OK(close(copy));
  mapping[0] = 'b';
  return mapping;
}

int main(void) {
  fd = create_file(2 * kPage, 'a');
  volatile char* mapping = run_in_thread(map_and_close, NULL);
  CHECK(mapping[0] == 'b' && mapping[1] == 'a');
  mapping[kPage] = 'c';
  char byte;
  CHECK(pread(fd, &byte, 1, kPage) == 1 && byte == 'c');
  CHECK_EQ(pwrite(fd, "d", 1, 1), 1);
  CHECK_EQ(mapping[1], 'd');
  CHECK_OK(msync((char*)mapping, 2 * kPage, MS_SYNC));
}
