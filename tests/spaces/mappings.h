/* What the programs that test spaces and pools share: looking at their mappings. */
#ifndef TESTS_SPACES_MAPPINGS_H
#define TESTS_SPACES_MAPPINGS_H

#include <nvpool.h>
#include <petamem.h>

#include "../support/probing.h"

#define TIB ((size_t)1 << 40)
#define WINDOW (60 * TIB)
#define HIDDEN_ZONE (62 * TIB)
#define ATTACH_ZONE (68 * TIB)
#define SECRET_ZONE (76 * TIB)
#define ZONE_END (84 * TIB)

struct mapping {
  uintptr_t begin, end, offset;
  char protection[5];
};

/* Those of the calling thread that begin in the range. */
static inline size_t find_mappings(uintptr_t from, uintptr_t to, struct mapping* found, size_t most) {
  FILE* maps = fopen("/proc/thread-self/maps", "r");
  CHECK(maps != NULL);
  size_t count = 0;
  char line[512];
  for (struct mapping each; fgets(line, sizeof line, maps);) {
    CHECK(sscanf(line, "%lx-%lx %4s %lx", &each.begin, &each.end, each.protection, &each.offset) == 4);
    if (each.begin >= from && each.begin < to && count++ < most) found[count - 1] = each;
  }
  fclose(maps);
  return count;
}

static inline bool is_volatile(void) { return has_setting("NVTHREADS_PERSIST", "none"); }
/* Whether a writable mapping of the working copy lies beside each hidden view. */
static inline bool has_alias(void) { return !is_volatile() && !has_setting("NVTHREADS_PAGES", "shared"); }

static inline size_t count_hidden_views(uintptr_t from, uintptr_t to) {
  struct mapping found[1024];
  const size_t count = find_mappings(from, to, found, COUNT(found));
  CHECK(count <= COUNT(found));
  size_t views = 0;
  for (size_t i = 0; i < count; i++) views += !has_alias() || found[i].protection[1] != 'w';
  return views;
}

static inline void go_to(int space) { CHECK(petamem_switch_ams(petamem_get_id(), space) == 0); }

/* Makes the kernel write the memory, and read it again. */
static inline void pass_through_a_pipe(char* memory, size_t size) {
  int ends[2];
  char* copy = malloc(size);
  fill_pattern(copy, size, 77);
  CHECK(pipe(ends) == 0 && write(ends[1], copy, size) == (ssize_t)size);
  CHECK(read(ends[0], memory, size) == (ssize_t)size && has_pattern(memory, size, 77));
  CHECK(write(ends[1], memory, size) == (ssize_t)size && read(ends[0], copy, size) == (ssize_t)size);
  CHECK(has_pattern(copy, size, 77) && close(ends[0]) == 0 && close(ends[1]) == 0);
  free(copy);
}

#endif
