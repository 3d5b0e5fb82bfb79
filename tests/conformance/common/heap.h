// Blocks from malloc.
#pragma once

#include <stdbool.h>
#include <stdlib.h>

#include "check.h"

// Zeroed, and opaque to the compiler, which could otherwise keep a block's content in registers.
static inline void* allocate(size_t size) {
  void* block = calloc(1, size);
  CHECK(block != NULL);
  __asm__ volatile("" : "+r"(block) : : "memory");
  return block;
}

static inline bool all_bytes_are(const void* block, size_t size, unsigned char value) {
  const volatile unsigned char* bytes = block;
  for (size_t i = 0; i < size; i++) {
    if (bytes[i] != value) return false;
  }
  return true;
}
