/* What a program can do without spaces: map each in turn, or all of them at different addresses. */
#include <fcntl.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spaces.h"

static enum mapping how;
static int file;
static size_t space_bytes;
static char* memory;

static char* map(void* address, size_t size, int flags, off_t offset) {
  char* mapped = mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | flags, file, offset);
  if (mapped == MAP_FAILED) fail("cannot map %zu bytes: %m", size);
  return mapped;
}

static char* read_file(size_t size) {
  char* copy = map_volatile(size);
  for (size_t done = 0; done < size;) {
    const ssize_t got = pread(file, copy + done, size - done, done);
    if (got <= 0) fail("cannot read the file: %m");
    done += got;
  }
  return copy;
}

void open_spaces(long count, size_t bytes, enum mapping mapping) {
  how = mapping;
  space_bytes = bytes;
  file = how < FILE_MAPPED ? memfd_create("spaces", 0) : open("spaces", O_RDWR | O_CREAT, 0600);
  const bool is_new = lseek(file, 0, SEEK_END) == 0;
  if (is_new && ftruncate(file, count * bytes) != 0) fail("cannot make the spaces: %m");
  const size_t size = how == REMAPPED || how == POPULATED ? bytes : count * bytes;
  memory = how == FILE_READ && !is_new ? read_file(size) : map(NULL, size, 0, 0);
}

void* enter(long space) {
  if (how != REMAPPED && how != POPULATED) return memory + space * space_bytes;
  munmap(memory, space_bytes);
  const int flags = MAP_FIXED_NOREPLACE | (how == POPULATED ? MAP_POPULATE : 0);
  return map(memory, space_bytes, flags, space * space_bytes);
}
