/* Checks that the log replays to the bytes that were in memory. A program copies its object to a file and is
 * killed. Its next run compares what was recovered with that file. */
#ifndef TESTS_TRACKED_REPLAY_H
#define TESTS_TRACKED_REPLAY_H

#include <fcntl.h>
#include <nvthreads.h>

#include "../support/check.h"

/* Whole pages, at the same address in every run. */
static inline uint8_t* open_pages(size_t size) {
  const uintptr_t object = (uintptr_t)nvmalloc(size + PAGE, "pages");
  CHECK(object != 0 && nvsync() == 0);
  return (uint8_t*)((object + PAGE - 1) & ~(PAGE - 1));
}

static inline bool is_second_run(void) { return access("expected", F_OK) == 0; }

/* With STAY_ALIVE it exits instead, and so writes its statistics. */
__attribute__((noreturn)) static inline void crash_expecting(const void* bytes, size_t size) {
  CHECK(nvsync() == 0);
  if (getenv("STAY_ALIVE") != NULL) exit(0);
  const int file = open("expected", O_WRONLY | O_CREAT | O_EXCL, 0600);
  CHECK(file >= 0 && write(file, bytes, size) == (ssize_t)size);
  crash();
}

/* Returns the offset of the first byte that was recovered wrongly, or `size`. */
static inline size_t first_wrong_byte(const uint8_t* recovered, size_t size) {
  uint8_t* expected = (uint8_t*)malloc(size);
  const int file = open("expected", O_RDONLY);
  CHECK(nvcrashed() && read(file, expected, size) == (ssize_t)size && unlink("expected") == 0);
  size_t offset = 0;
  while (offset < size && recovered[offset] == expected[offset]) offset++;
  if (offset < size)
    fprintf(stderr, "byte %zu came back as %#x, not %#x\n", offset, recovered[offset], expected[offset]);
  return offset;
}

#endif
