// Buffers for the kernel to write.
#pragma once

#include <stdlib.h>

#include "check.h"
#include "mappings.h"

// Malloc'ed memory on pages that the program has not written. Unless it is tiny, it straddles two.
static inline void* untouched(size_t size) {
  char* block = aligned_alloc(kPage, size + 2 * kPage - size % kPage);
  CHECK(block != NULL);
  return block + kPage - (size >= 16 ? 8 : 0);
}
