// Memory for programs that use it while it is being loaded. Each area is a piece of its own, with a gap
// below.
#pragma once

#include <dirent.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "../job.h"

enum { kAreas = 48, kAreaSize = 64 << 10, kStride = 4 << 20, kPage = 4096 };
static uintptr_t first_area;

static inline char* area(int index) { return (char*)(first_area + (uintptr_t)index * kStride); }

// The tests find a page in the store by its first words.
static inline long word_for(const void* place) {
  return (long)(0x5a5a000000000000 + ((uintptr_t)place - first_area));
}

static inline void expect_copy(const void* copy, const char* origin, size_t size) {
  for (size_t i = 0; i < size / sizeof(long); i++)
    CHECK_EQ(((const long*)copy)[i], word_for((const long*)origin + i));
}

static inline void expect_data(const char* memory, size_t size) { expect_copy(memory, memory, size); }

static inline void make_areas(void) {
  char* all =
      mmap(NULL, (kAreas + 2UL) * kStride, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(all != MAP_FAILED);
  first_area = ((uintptr_t)all / kStride + 2) * kStride;
  for (int index = 0; index < kAreas; index++) {
    for (long* word = (long*)area(index); word < (long*)(area(index) + kAreaSize); word++)
      *word = word_for(word);
  }
}

static inline int find_memory_file(void) {
  DIR* listing = opendir("/proc/self/fd");
  CHECK(listing != NULL);
  int found = -1;
  for (const struct dirent* entry; (entry = readdir(listing)) != NULL;) {
    char target[64] = {0};
    if (readlinkat(dirfd(listing), entry->d_name, target, sizeof target - 1) > 0 &&
        strcmp(target, "/memfd:nvthreads (deleted)") == 0)
      found = (int)strtol(entry->d_name, NULL, 10);
  }
  CHECK(found >= 0 && closedir(listing) == 0);
  return found;
}

// The runtime's file has a hole there until then. No argument may point at the area, which would load it.
static inline bool is_loaded(int index) {
  const int file = find_memory_file();
  const uintptr_t below = first_area + (uintptr_t)index * kStride - 2UL * kPage;
  return syscall(SYS_lseek, (long)file, below, (long)SEEK_DATA, 0L, 0L, 0L) - below == 2UL * kPage;
}

// Each call gives another, which has not been loaded.
static inline char* missing_area(void) {
  static int used;
  CHECK(used < kAreas - 4 && !is_loaded(used));
  return area(used++);
}
