/* Several memories of one size, of which the program uses one at a time. native.c and petamem.c are the
 * answers, chosen when linking. Failure is fatal. */
#pragma once

#include "../memory/memory.h"

enum { MAX_SPACES = 64 };

/* How plain memory stands in for spaces. NVthreads ignores it. */
enum mapping {
  APART,       /* Shared memory, each at an address of its own, so that a switch is nothing. */
  REMAPPED,    /* Shared memory at one address: a switch is munmap and mmap. */
  POPULATED,   /* The same, with MAP_POPULATE. */
  FILE_MAPPED, /* As APART, in a file that outlives the program. */
  FILE_READ,   /* That file, read into memory if an earlier run left it. */
};
#define MAPPING_PARAMETER(variable) \
  { "mapping", &(variable), APART, FILE_READ, "without NVthreads; see spaces/spaces.h" }

/* They are zeroed, or as an earlier run left them. */
void open_spaces(long count, size_t bytes, enum mapping mapping);

/* Returns the space's memory, aligned to a page and valid until the next call. */
void* enter(long space);
